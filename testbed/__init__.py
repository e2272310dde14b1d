"""Real Kubernetes components on loopback, shared by the tests, `make run` and the benchmarks."""

from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


class SetupError(Exception):
    """A program could not be installed or started."""
