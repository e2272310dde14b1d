"""`willrun audit --drain`, `--taint` and `--without`: what a change would newly break."""
