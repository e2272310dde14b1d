"""Names by which one part of a Pod refers to another, and which only the kubelet looks up."""

from collections.abc import Iterator

from webhook._checks.framework.case import Case
from webhook._checks.startup.start_faults import Fault
from webhook._model.edits import Fix, remove_field, set_field
from webhook._model.objects import Path, dig, dotted
from webhook._model.pod_template import Container
from webhook._model.wording import nearest

# A liveness probe that cannot be made is ignored, and a preStop hook comes too late to matter.
_HANDLERS: dict[tuple[str, ...], str] = {
    ("startupProbe",): "never counts as started",
    ("readinessProbe",): "never becomes ready",
    ("lifecycle", "postStart"): "is killed as it starts",
}


def _resources_of_no_container(case: Case) -> Iterator[Fault]:
    containers = case.template.containers
    for container in containers:
        for position, variable in enumerate(container.raw.get("env") or ()):
            name = "valueFrom" in variable and dig(variable, "valueFrom", "resourceFieldRef", "containerName")
            if name and all(other.name != name for other in containers):
                at = (*container.path, "env", position, "valueFrom", "resourceFieldRef", "containerName")
                what = f"Variable {variable.get('name')} of container {container.name}"
                yield no_such_container(what, at, name, containers, container)


def no_such_container(what: str, at: Path, name: str, containers: list[Container], otherwise: Container) -> Fault:
    meant = nearest(name, [container.name for container in containers]) or otherwise.name
    message = f"{what} reads the resources of container {name}, which the Pod does not have."
    return Fault(what, at, message, set_field(at, meant), True)


def _unnamed_ports(case: Case) -> Iterator[Fault]:
    """A service mesh may rewrite the probe, and the container does run, so this never denies."""
    for container in case.template.containers:
        for keys, outcome in _HANDLERS.items():
            if keys[0] not in container.raw:
                continue
            for action in ("httpGet", "tcpSocket"):
                port, ports = dig(container.raw, *keys, action, "port"), container.raw.get("ports") or []
                if not isinstance(port, str) or port.isdecimal() or any(one.get("name") == port for one in ports):
                    continue
                at = (*container.path, *keys, action, "port")
                fix: Fix = f"Give {dotted(at)} the port's number, or name the port in ports."
                if near := nearest(port, [one["name"] for one in ports if one.get("name")]):
                    fix = set_field(at, near)
                elif len(ports) == 1:
                    fix = set_field(at, ports[0].get("containerPort"))
                message = f"Container {container.name} has no port named {port} for its {keys[-1]}, so it {outcome}."
                yield Fault(f"the {keys[-1]} of {container.name}", at, message, fix)


def _tcp_hooks(case: Case) -> Iterator[Fault]:
    """The API server accepts tcpSocket in a hook, for the sake of old manifests."""
    for container in case.template.containers:
        if "lifecycle" in container.raw and dig(container.raw, "lifecycle", "postStart", "tcpSocket"):
            at = (*container.path, "lifecycle", "postStart")
            message = f"The kubelet cannot run a tcpSocket hook, so it kills container {container.name} as it starts."
            yield Fault(f"the postStart of {container.name}", at, message, remove_field(at), True)


RULES = (_resources_of_no_container, _tcp_hooks, _unnamed_ports)
