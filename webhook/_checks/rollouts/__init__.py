"""Checks on rollouts and drains."""
