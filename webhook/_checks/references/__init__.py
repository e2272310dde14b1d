"""Checks on the objects that a Pod names."""
