"""Threads, merged look-ups and shared caches."""
