"""Measurements for docs/benchmarks.md. No test depends on them."""
