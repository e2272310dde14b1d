"""Checks on whether the Pod is created, and its containers start."""
