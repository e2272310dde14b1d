"""The webhook's own certificates."""
