"""`willrun why`: from what a workload's Pods show, back to the cause."""
