"""What becomes of Pods on the real node."""

import re
import time
from collections import defaultdict, deque
from collections.abc import Sequence
from typing import NamedTuple

from testbed import objects
from testbed.cluster import Cluster
from webhook._model.objects import Json, dig, is_ready, name_of
from webhook._policy.rules import SKIP_LABEL

_AT_ONCE = 20
_PATIENCE = 180.0
_PAUSE = 1.0


class Fate(NamedTuple):
    runs: bool | None  # None if it neither ran nor showed its sign in time.
    said: str


def fates(cluster: Cluster, workloads: Sequence[Json], signs: dict[str, str]) -> dict[str, Fate]:
    """By name. A Pod runs if it is Ready at two looks in a row, and is refused once the node shows its sign."""
    waiting, found = deque(workloads), {}
    deadlines: dict[str, float] = {}
    were_ready: set[str] = set()
    while waiting or deadlines:
        while waiting and len(deadlines) < _AT_ONCE:
            deadlines[name_of(cluster.create(_pod(waiting.popleft())))] = time.monotonic() + _PATIENCE
        time.sleep(_PAUSE)
        pods = [pod for pod in cluster.items("Pod") if name_of(pod) in deadlines]
        warnings = _warnings(cluster)
        for pod in pods:
            name = name_of(pod)
            said = " | ".join((*warnings[name], *_complaints(pod)))
            if is_ready(pod) and name in were_ready:
                found[name] = Fate(True, "")
            elif not is_ready(pod) and name in signs and re.search(signs[name], said):
                found[name] = Fate(False, said)
            elif time.monotonic() > deadlines[name]:
                found[name] = Fate(None, said)
            else:
                continue
            del deadlines[name]
            cluster.delete("Pod", name, force=True)
        were_ready = {name_of(pod) for pod in pods if is_ready(pod)}
    return found


def _pod(workload: Json) -> Json:
    """It is not restarted, so that a refusal stays on show, and a willrun in the cluster leaves it alone."""
    template = objects.template(workload)
    metadata = template["metadata"] | {"name": name_of(workload)}
    metadata["labels"] = metadata["labels"] | {SKIP_LABEL: "true"}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": metadata,
        "spec": template["spec"] | {"restartPolicy": "Never"},
    }


def _warnings(cluster: Cluster) -> defaultdict[str, list[str]]:
    by_pod: defaultdict[str, list[str]] = defaultdict(list)
    for event in cluster.items("Event", fields="type=Warning"):
        by_pod[event["involvedObject"]["name"]].append(event["message"])
    return by_pod


def _complaints(pod: Json) -> list[str]:
    statuses = (*pod["status"].get("initContainerStatuses", ()), *pod["status"].get("containerStatuses", ()))
    ends = (dig(status, "state", "terminated") for status in statuses)
    return [f"exit {end['exitCode']} {end.get('reason')} {end.get('message', '')}" for end in ends if end]
