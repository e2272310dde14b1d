"""Every check, and every command that reads a namespace, at the usual size and at ten times that along each axis."""

import json
import re
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from click.testing import CliRunner

from benchmarks import data
from testbed import SetupError
from testbed.cluster import Cluster
from testbed.counting import CountingApi, ForgetfulCluster
from testbed.crowd import Crowd, Size
from testbed.registry import Registry
from webhook._checks.framework.catalogue import CHECKS
from webhook._cli.main import main
from webhook._commands.image_sources import open_images
from webhook._engine.engine import Engine
from webhook._model.request import Request
from webhook._policy.schema import Policy

USUAL = Size(workloads=40, history=10, pods=100, claims=30, secrets=100)
SIZES = {"usual": USUAL} | {axis: USUAL._replace(**{axis: 10 * amount}) for axis, amount in USUAL._asdict().items()}
_HEADINGS = " | ".join(name if size is USUAL else f"10× {name}" for name, size in SIZES.items())  # noqa: RUF001


def measure_checks(cluster: Cluster, crowds: Mapping[str, Crowd], registry: Registry) -> None:
    """Six faulty reviews through the engine, with one check on at a time."""
    api = CountingApi.connect(str(cluster.kubeconfig))
    assert isinstance(api, CountingApi)
    source = ForgetfulCluster(api)
    source.load()
    reviews = [crowd.reviews(cluster) for crowd in crowds.values()]
    settings = {"registries": [registry.policy_entry]}
    images = open_images(Policy.model_validate(settings), offline=False)

    def row(what: str, policy: Mapping[str, object], hook: Callable[[Engine, Request, float], object]) -> None:
        in_force = Policy.model_validate({**settings, **policy})
        engine, cells = Engine(source, images, lambda: in_force, "willrun-system"), []
        for requests in (reviews[0], *reviews):  # The first turn warms up.
            api.calls.clear()
            started = time.process_time()
            for request in requests:
                hook(engine, request, time.monotonic() + 60)
            cells.append(f"{(time.process_time() - started) * 1000:.0f} ({len(api.calls)})")
        _row(what, cells[1:])

    _head("Milliseconds of CPU (API calls)")
    row("The mutations", {}, Engine.mutate)
    row("All checks, with the rehearsal", {}, Engine.validate)
    for check in CHECKS:
        off = {other.id: "off" for other in CHECKS if other is not check}
        row(f"`{check.id}`", {"checks": off, "rehearse": False}, Engine.validate)
    print(flush=True)


def measure_commands(folder: Path, cluster: Cluster, crowds: Mapping[str, Crowd]) -> None:
    """In this process, so that start-up hides nothing."""
    for crowd in crowds.values():
        (folder / f"{crowd.namespace}.json").write_text(json.dumps(data.as_list(crowd.manifests())))

    def cell(command: str, namespace: str) -> str:
        words = [str(folder / f"{namespace}.json") if word == "FILE" else word for word in command.split()]
        before, started = api_calls(cluster), time.process_time()
        result = CliRunner().invoke(main, [*words, "-n", namespace, "--kubeconfig", str(cluster.kubeconfig)])
        seconds = time.process_time() - started
        if result.exit_code not in (0, 1):
            raise SetupError(f"willrun {command} exited with {result.exit_code}:\n{result.output[-1000:]}")
        return f"{seconds:.2f} ({api_calls(cluster) - before:,})"

    _head("Seconds of CPU (API calls)")
    for command in (
        "check FILE --offline",
        "audit --offline",
        "audit --offline --drain kubernetes.io/hostname=amd64-a",
        "why statefulset/db --offline",
        "unpin --dry-run",
    ):
        _row(f"`{command}`", [cell(command, crowd.namespace) for crowd in crowds.values()])
    print(flush=True)


def api_calls(cluster: Cluster, verbs: str = "GET|LIST|POST") -> int:
    """So far, by the API server's own count."""
    metrics = cluster.kubectl("get", "--raw", "/metrics").stdout
    line = rf'^apiserver_request_total{{.*resource="(?!leases")\w+".*verb="(?:{verbs})".*}} (\S+)$'
    return sum(int(float(value)) for value in re.findall(line, metrics, re.MULTILINE))


def _head(what: str) -> None:
    print(f"| {what} | {_HEADINGS} |\n|---{'|--:' * len(SIZES)}|")


def _row(what: str, cells: Iterable[str]) -> None:
    print(f"| {what} | {' | '.join(cells)} |", flush=True)
