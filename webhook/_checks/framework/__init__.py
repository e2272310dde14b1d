"""What a check is, what it is given, and how it gets into the catalogue."""
