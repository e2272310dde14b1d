"""A small cluster, drawn at random."""

from dataclasses import dataclass, replace
from random import Random

from testbed import objects
from testbed.differential.injectors import Injector, draw_injectors
from testbed.objects import ARCH, ZONE
from testbed.tools import KUBERNETES_MINOR
from webhook._model.objects import Json, labels_of, name_of

GPU, FPGA, HUGE_PAGES = "nvidia.com/gpu", "example.com/fpga", "hugepages-2Mi"
HOSTNAME = "kubernetes.io/hostname"
# Each is on some nodes only.
LABELS = {
    ZONE: ("zone-a", "zone-b", "zone-c"),
    "pool": ("web", "batch", "db", "true"),
    "example.com/generation": ("2", "7", "10", "010", "next"),
    "disk": ("ssd", "hdd", ""),
}
ALLOWED_TAINTS = (ARCH, "os", GPU, "example.com/*")
_TAINTS = (
    "dedicated=db:NoSchedule",
    "dedicated=batch:NoExecute",
    "reserved:NoSchedule",
    "example.com/team=a:NoSchedule",
    "example.com/team=a:NoExecute",
    "spot=true:PreferNoSchedule",
)
_LIMIT_RULES = (
    {"defaultRequest": {"cpu": "100m", "memory": "64Mi"}},
    {"defaultRequest": {"cpu": "3"}},
    {"defaultRequest": {"memory": "9Gi"}},
    {"default": {"cpu": "5", "memory": "12Gi"}},
    {"default": {"memory": "20Gi"}, "defaultRequest": {"memory": "1Gi"}},
)


@dataclass(frozen=True)
class Namespace:
    name: str
    selector: str
    limit_rule: Json | None
    volumes: dict[str, list[Json]]  # The node selector terms of each bound claim's volume.
    injector: Injector | None = None


@dataclass(frozen=True)
class World:
    name: str
    nodes: list[Json]
    namespaces: list[Namespace]
    runtime_classes: list[Json]
    changes_pods: bool  # It has injectors, and its API server runs ExtendedResourceToleration.


def draw_world(random: Random, name: str, *, changes_pods: bool = False) -> World:
    nodes = [_node(random, f"{name}-node-{number}") for number in range(random.randint(1, 9))]
    selector = ",".join(f"{key}={value}" for key, value in some_labels(random, nodes, 1).items())
    shapes = [("plain", "", None), ("limited", "", random.choice(_LIMIT_RULES)), ("fenced", selector, None)]
    namespaces = [
        Namespace(f"{name}-{suffix}", selector, rule, {claim: _volume(random, nodes) for claim in ("data", "logs")})
        for suffix, selector, rule in shapes
    ]
    runtime_classes = [_runtime_class(random, f"{name}-{n}", nodes) for n in range(3)]
    if changes_pods:
        # Every FPGA is behind a taint of its own name, and the last node has no other.
        nodes.append(objects.node(f"{name}-board", allocatable={FPGA: "2"}, taints=[f"{FPGA}:NoSchedule"]))
        for node in nodes:
            if FPGA in node["status"]["allocatable"] and FPGA not in str(node["spec"]):
                node["spec"].setdefault("taints", []).append(objects.taint(f"{FPGA}:NoSchedule"))
        helping, narrowing = draw_injectors(random, nodes)
        plain = namespaces[0]
        namespaces[1:1] = [
            replace(plain, name=f"{name}-helped", injector=helping),
            replace(plain, name=f"{name}-narrowed", injector=narrowing),
        ]
    return World(name, nodes, namespaces, runtime_classes, changes_pods)


def some_labels(random: Random, nodes: list[Json], count: int) -> dict[str, str]:
    labels = labels_of(random.choice(nodes))
    return {key: labels[key] for key in random.sample(sorted(labels), count)}


def _node(random: Random, name: str) -> Json:
    arch = random.choice(("amd64", "amd64", "arm64"))
    os = "windows" if random.random() < 0.1 else "linux"
    labels = {key: random.choice(values) for key, values in LABELS.items() if random.random() < 0.75}
    allocatable = {
        "cpu": random.choice(("400m", "2", "3920m", "4", "8", "15890m")),
        "memory": random.choice(("2Gi", "8G", "7901232Ki", "16Gi", "64Gi")),
        "ephemeral-storage": random.choice(("10Gi", "47233297124")),
    }
    taints = random.sample(_TAINTS, random.choice((0, 0, 0, 1, 1, 2)))
    if arch == "arm64" and random.random() < 0.8:
        taints.append(f"{ARCH}=arm64:NoSchedule")
    if os == "windows":
        taints.append("os=windows:NoSchedule")
    for device in (GPU, FPGA):
        if random.random() < 0.3:
            allocatable[device] = random.choice("124")
            if random.random() < 0.7:
                taints.append(f"{device}{random.choice(('', '=present'))}:NoSchedule")
    if random.random() < 0.25:
        allocatable[HUGE_PAGES] = "512Mi"
    return objects.node(name, arch=arch, os=os, labels=labels, taints=taints, allocatable=allocatable)


def _volume(random: Random, nodes: list[Json]) -> list[Json]:
    def term() -> Json:
        name = name_of(random.choice(nodes))
        zones = {"key": ZONE, "operator": "In", "values": random.sample(LABELS[ZONE], random.randint(1, 2))}
        by_name = [{"key": "metadata.name", "operator": "In", "values": [name]}]
        choices: list[Json] = [
            {"matchExpressions": [zones]},
            {"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [name]}]},
            {"matchExpressions": [zones], "matchFields": by_name},
            {"matchFields": by_name},
        ]
        return random.choices(choices, (6, 3, 1, 1))[0]

    terms = [term() for _ in range(random.choice((1, 1, 1, 2)))]
    # The 1.30 scheduler tries only the hosts that a volume names, whatever its other terms allow.
    return terms[:1] if KUBERNETES_MINOR < 32 else terms


def _runtime_class(random: Random, name: str, nodes: list[Json]) -> Json:
    node = random.choice(nodes)
    scheduling: Json = {}
    if random.random() < 0.6:
        scheduling["nodeSelector"] = some_labels(random, [node], 1)
    if random.random() < 0.6:
        scheduling["tolerations"] = node["spec"].get("taints", [])
    overhead = {"podFixed": {"cpu": random.choice(("1m", "250m", "500m")), "memory": "120Mi"}}
    return {
        "apiVersion": "node.k8s.io/v1",
        "kind": "RuntimeClass",
        "metadata": {"name": name},
        "handler": "sandbox",
        "scheduling": scheduling,
        "overhead": overhead if random.random() < 0.6 else None,
    }
