"""HTTP within a deadline, a byte budget and the address rule."""
