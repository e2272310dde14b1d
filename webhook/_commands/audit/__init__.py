"""`willrun audit`: judging what already runs."""
