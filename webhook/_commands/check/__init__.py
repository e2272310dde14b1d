"""`willrun check`: judging files before they reach a cluster."""
