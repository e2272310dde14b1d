"""Prints the tables of docs/benchmarks.md, and draws its plot. Name parts to run only those."""

import argparse
import os
import platform
import sys
import tempfile
from pathlib import Path

from benchmarks import cli, large_workloads, live, throughput
from testbed import SetupError
from testbed.registry import Registry

PARTS = {"throughput": throughput.measure, "large": large_workloads.measure, "cli": cli.measure, "live": live.measure}

if __name__ == "__main__":
    parser = argparse.ArgumentParser("make bench", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="|".join(PARTS))
    chosen = parser.parse_args().parts or list(PARTS)
    if unknown := set(chosen) - PARTS.keys():
        parser.error(f"there is no part {', '.join(sorted(unknown))}")
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}\n")
    try:
        with tempfile.TemporaryDirectory(prefix="willrun-benchmark-") as scratch, Registry() as started:
            for part in chosen:
                PARTS[part](Path(scratch), started)
    except SetupError as error:
        sys.exit(str(error))
