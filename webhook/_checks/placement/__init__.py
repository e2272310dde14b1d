"""Checks on whether any node can take the Pod."""
