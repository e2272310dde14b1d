"""Generated Pods, judged by willrun and then run on a real kubelet."""
