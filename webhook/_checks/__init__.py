"""One check, one file: its explanation and the pure function that finds the fault."""
