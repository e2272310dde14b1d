"""Reviews a second: willrun against OPA and against an empty route, at each cluster size."""

import json
import socket
import statistics
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import urllib3

from benchmarks import data
from benchmarks.load import REVIEWS, WORKERS, Load, push_images, run_load, write_reviews
from testbed import SetupError
from testbed.processes import LOOPBACK, Process, free_port
from testbed.registry import Registry
from testbed.tools import program
from testbed.willrun import Willrun
from webhook._model.objects import Json

SIZES = (20, 100, 1000, 5000)
WILLRUN, OPA, TUNED_OPA, EMPTY = "willrun", "OPA", "OPA, tuned", "Empty route"
# The servers take turns, so that a slow minute of the machine falls on all of them.
ROUNDS, SECONDS = 5, 4

Report = dict[int, dict[str, Load]]


def measure(folder: Path, registry: Registry) -> Report:
    images = push_images(registry)
    return {size: _measure_size(folder, registry, images, size) for size in SIZES}


def report(results: Report) -> None:
    names = (WILLRUN, OPA, TUNED_OPA, EMPTY)
    print(f"| Nodes | {' | '.join(names)} | Over OPA | Over OPA, tuned | Of the empty route |\n{'|--:' * 8}|")
    for size, loads in results.items():
        ours, opa, tuned, empty = (loads[name].per_second for name in names)
        cells = " | ".join(f"{loads[name].per_second:,.0f} ({loads[name].p99_ms:.0f})" for name in names)
        print(f"| {size:,} | {cells} | {ours / opa:.1f}x | {ours / tuned:.1f}x | {ours / empty:.0%} |")
    scaling = results[SIZES[-1]][WILLRUN].per_second / results[SIZES[0]][WILLRUN].per_second
    print(f"\nAt {SIZES[-1]:,} nodes, willrun keeps {scaling:.0%} of its rate at {SIZES[0]}.\n", flush=True)


def plot(results: Report, path: Path) -> None:
    from matplotlib import pyplot, ticker

    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "willrun"})
    figure, axes = pyplot.subplots(figsize=(7, 3.6), layout="constrained")
    for name, style in ((EMPTY, "k--"), (WILLRUN, "o-"), (OPA, "s-"), (TUNED_OPA, "^-")):
        axes.loglog(list(results), [loads[name].per_second for loads in results.values()], style, label=name)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(ticker.StrMethodFormatter("{x:,.0f}"))
    axes.set(xlabel="Nodes", ylabel="Reviews a second", xticks=list(results))
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def _measure_size(folder: Path, registry: Registry, images: Sequence[str], size: int) -> dict[str, Load]:
    nodes = [data.node(number) for number in range(size)]
    state = folder / "state.json"
    state.write_text(json.dumps(data.as_list([*nodes, *data.namespaces()])))
    reviews = write_reviews(folder / "reviews.jsonl", images, size)
    with (
        Willrun(cluster_state=state, policy={"registries": [registry.policy_entry]}, workers=WORKERS) as willrun,
        _opa(folder, nodes, willrun.certs) as opa,
        _opa(folder, nodes, willrun.certs, "--optimize-store-for-read-speed") as tuned,
        _empty_route(folder, willrun.certs) as empty,
    ):
        urls = {WILLRUN: f"{willrun.url}/validate?timeout=5s", OPA: opa, TUNED_OPA: tuned, EMPTY: empty}
        for name in (WILLRUN, OPA, TUNED_OPA):
            _check_verdicts(name, urls[name], reviews, willrun.ca)
        rounds = [{name: _warm_load(url, reviews) for name, url in urls.items()} for _ in range(ROUNDS)]
        if unknowns := willrun.metric("willrun_unknowns_total"):
            raise SetupError(f"willrun left {unknowns:g} things unchecked, so its figure does not count")
    return {
        name: Load(
            statistics.median(loads[name].per_second for loads in rounds),
            statistics.median(loads[name].p99_ms for loads in rounds),
        )
        for name in urls
    }


def _warm_load(url: str, reviews: Path) -> Load:
    run_load(url, reviews, 1)  # willrun's image cache has expired while the others had their turn.
    return run_load(url, reviews, SECONDS)


def _check_verdicts(name: str, url: str, reviews: Path, ca: Path) -> None:
    with urllib3.PoolManager(ca_certs=str(ca)) as http:
        answers = (
            http.request("POST", url, body=body, headers={"Content-Type": "application/json"}).json()
            for body in reviews.read_bytes().splitlines()
        )
        denied = [not answer["response"]["allowed"] for answer in answers]
    if denied != [data.is_doomed(number) for number in range(REVIEWS)]:
        raise SetupError(f"{name} does not give the expected verdicts")


@contextmanager
def _opa(folder: Path, nodes: list[Json], certs: Path, *flags: str) -> Iterator[str]:
    """It is given only the two fields that its policy reads."""
    facts, port = folder / "opa.json", free_port()
    slim = [{"labels": node["metadata"]["labels"], "taints": node["spec"]["taints"]} for node in nodes]
    facts.write_text(json.dumps({"nodes": slim}))
    command: list[str | Path] = [
        *(program("opa"), "run", "--server", f"--addr=https://{LOOPBACK}:{port}", "--log-level=error"),
        *(f"--tls-cert-file={certs / 'tls.crt'}", f"--tls-private-key-file={certs / 'tls.key'}"),
        *("--skip-version-check", *flags, str(Path(__file__).with_name("placement.rego")), str(facts)),
    ]
    with _serving(command, folder / "opa.log", port):
        yield f"https://{LOOPBACK}:{port}/"


@contextmanager
def _empty_route(folder: Path, certs: Path) -> Iterator[str]:
    port = free_port()
    arguments = map(str, (port, WORKERS, certs / "tls.crt", certs / "tls.key"))
    with _serving([sys.executable, "-m", "benchmarks.empty_route", *arguments], folder / "empty.log", port):
        yield f"https://{LOOPBACK}:{port}/validate?timeout=5s"


@contextmanager
def _serving(command: Sequence[str | Path], log: Path, port: int) -> Iterator[None]:
    def is_listening() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((LOOPBACK, port)) == 0

    process = Process(command, log)
    process.start()
    try:
        process.wait_until(is_listening)
        yield
    finally:
        process.stop()
