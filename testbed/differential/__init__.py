"""willrun's verdicts on generated workloads, held against what the real API server and scheduler do."""
