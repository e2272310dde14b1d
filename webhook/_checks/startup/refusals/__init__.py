"""The rules of `kubelet-refuses`, one family a file."""
