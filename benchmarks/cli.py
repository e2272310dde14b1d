"""How long the command line takes, start-up included: python -m benchmarks.cli

Exits with 1 if a target is missed.
"""

import hashlib
import json
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml

from testbed import objects
from webhook._cluster.trim import trim
from webhook._model.kinds import NODE
from webhook._model.objects import Json

NODES, POOLS, WORKLOADS, RUNS = 5000, 20, 1000, 3
REGISTRY = "127.0.0.1:1"  # Never asked: every run is --offline.
HELP_SECONDS, CHECK_SECONDS, GROWTH = 0.3, 5.0, 12.0


def node(number: int) -> Json:
    """About 10 kB, as on a managed cluster, where most of it is the list of images."""
    pool = f"pool-{number % POOLS}"
    labels = {"pool": pool, objects.ZONE: f"zone-{number % 3}"}
    labels |= {f"cloud.test/label-{key}": f"value-{number % (key + 1)}" for key in range(15)}
    found = objects.node(f"node-{number}", labels=labels, taints=[f"dedicated={pool}:NoSchedule"])
    found["status"]["images"] = [
        {"names": [f"{name}@sha256:{hashlib.sha256(name.encode()).hexdigest()}", f"{name}:1"], "sizeBytes": 10**8}
        for name in (f"{REGISTRY}/team/service-{(number + offset) % 500}" for offset in range(50))
    ]
    return found


def workload(number: int) -> Json:
    """One in ten lacks its toleration, and is denied."""
    pool = f"pool-{number % POOLS}"
    container = {
        "env": [{"name": f"SETTING_{key}", "value": f"{number}-{key}"} for key in range(5)],
        "resources": {"requests": {"cpu": f"{100 + number % 900}m", "memory": "256Mi"}},
    }
    return objects.workload(
        "Deployment",
        f"service-{number}",
        f"{REGISTRY}/team/service-{number}:1",
        namespace=f"team-{number % 50}",
        container=container,
        nodeSelector={"pool": pool},
        tolerations=[{"key": "dedicated", "value": pool, "effect": "NoSchedule"}] if number % 10 else [],
    )


def as_list(items: list[Json]) -> Json:
    return {"apiVersion": "v1", "kind": "List", "items": items}


def seconds(*arguments: str | Path, runs: int = RUNS, denials: int = 0) -> float:
    """The median. A run that gives the wrong answer does not count as fast."""
    times = []
    for _ in range(runs):
        started = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-m", "webhook", *arguments], capture_output=True, text=True, check=False
        )
        times.append(time.perf_counter() - started)
        if done.returncode != bool(denials) or done.stdout.count(": deny: ") != denials:
            sys.exit(f"expected {denials} denials, and got:\n{done.stdout[-500:]}{done.stderr}")
    return statistics.median(times)


def row(what: str, figure: float, unit: str, target: float | None = None) -> bool:
    is_met = target is None or figure <= target
    goal = "" if target is None else f"{target:g} {unit}{'' if is_met else ': missed'}"
    print(f"| {what} | {figure:.2f} {unit} | {goal} |", flush=True)
    return is_met


def measure(folder: Path) -> bool:
    nodes = [node(number) for number in range(NODES)]
    snapshot, as_json, as_yaml = folder / "snapshot.json", folder / "nodes.json", folder / "nodes.yaml"
    snapshot.write_text(json.dumps(as_list([trim(NODE, one) for one in nodes]), separators=(",", ":")))
    as_json.write_text(json.dumps(as_list(nodes), indent=4))
    as_yaml.write_text(yaml.dump(as_list(nodes), Dumper=yaml.CSafeDumper))

    def check(count: int, state: Path) -> float:
        manifests = folder / f"{count}.yaml"
        manifests.write_text(yaml.dump_all(map(workload, range(count)), Dumper=yaml.CSafeDumper))
        return seconds("check", manifests, "--offline", "--cluster-state", state, denials=count // 10)

    def size(path: Path) -> str:
        return f"{path.stat().st_size / 1e6:.0f} MB"

    print(f"{NODES:,} nodes; median of {RUNS} runs; {os.cpu_count()} cores, Python {platform.python_version()}\n")
    print("| Run | Result | Target |\n|---|---|---|")
    met = [row("`--help`", seconds("--help", runs=3 * RUNS), "s", HELP_SECONDS)]
    few, many = check(WORKLOADS, snapshot), check(10 * WORKLOADS, snapshot)
    met.append(row(f"{WORKLOADS:,} workloads, a snapshot ({size(snapshot)})", few, "s", CHECK_SECONDS))
    row(f"{10 * WORKLOADS:,} workloads, the same snapshot", many, "s")
    met.append(row("The second over the first", many / few, "times", GROWTH))
    for flag, state in (("json", as_json), ("yaml", as_yaml)):
        row(f"{WORKLOADS:,} workloads, `kubectl get nodes -o {flag}` ({size(state)})", check(WORKLOADS, state), "s")
    return all(met)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="willrun-benchmark-") as scratch:
        sys.exit(not measure(Path(scratch)))
