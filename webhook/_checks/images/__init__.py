"""Checks on whether the images can be pulled."""
