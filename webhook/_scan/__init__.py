"""Judging files before they reach a cluster, and what already runs in one."""
