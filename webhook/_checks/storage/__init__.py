"""Checks on claims, volumes and devices."""
