"""What the API server would refuse before a webhook saw it, as far as the checks read it.

This is no schema validator. It keeps a slip of the indentation from passing as a workload with nothing wrong.
"""

from collections.abc import Iterator
from typing import Any

from webhook._files.documents import Document
from webhook._files.placeholders import UNRENDERED, is_placeholder
from webhook._files.quantity_fields import check_template_quantities
from webhook._model import kinds
from webhook._model.objects import Json, Path, dig, dotted
from webhook._model.shape import MalformedError
from webhook._model.workload import Workload, template_path
from webhook._policy.rules import workload_kind
from webhook._policy.schema import Policy

_PLACEMENT_FIELDS = ("affinity", "nodeName", "nodeSelector", "tolerations", "topologySpreadConstraints")
_NAMING_FIELDS = ("imagePullSecrets", "priorityClassName", "runtimeClassName", "serviceAccountName")
_POD_FIELDS = frozenset({*_PLACEMENT_FIELDS, *_NAMING_FIELDS, "containers", "initContainers", "volumes"})


def judged_kind(policy: Policy, obj: Json) -> kinds.Kind | None:
    if kinds.kind_of(obj["apiVersion"], obj["kind"]) is kinds.DISRUPTION_BUDGET:
        return kinds.DISRUPTION_BUDGET
    return workload_kind(policy, obj["apiVersion"], obj["kind"])


def holds_containers(value: Any) -> bool:
    """Whether an object of a kind that is not judged seems to describe Pods."""
    if isinstance(value, list):
        return any(map(holds_containers, value))
    if not isinstance(value, dict):
        return False
    containers = value.get("containers")
    if isinstance(containers, list) and any(dig(container, "image") for container in containers):
        return True
    return any(map(holds_containers, value.values()))


def check_manifest(document: Document, kind: kinds.Kind) -> None:
    """Raises a FileError. A custom kind's operator may take fields anywhere, and fill in what is missing."""
    obj = document.value
    if kind in kinds.WORKLOADS:
        _check_nesting(document, (*template_path(kind), "spec"))
    try:
        workload = Workload(kind, obj)
    except MalformedError as error:
        cause = UNRENDERED if is_placeholder(document.at(error.path)) else str(error)
        raise document.error(error.path, cause) from error
    if not workload.name:
        raise document.error(("metadata",), "metadata.name is missing; check the indentation")
    decisive: list[Path] = [("metadata", "name"), ("metadata", "namespace")]
    for template in workload.templates:
        if not workload.is_built_in:
            check_template_quantities(document, template.path, template.raw)
        decisive += (use.path for use in template.images)
        decisive += ((*template.spec_path, key) for key in (*_PLACEMENT_FIELDS, *_NAMING_FIELDS, "schedulerName"))
    for path in decisive:
        for place in _placeholders(path, document.at(path)):
            raise document.error(place, UNRENDERED)


def _check_nesting(document: Document, spec_path: tuple[str, ...]) -> None:
    containers = dig(document.value, *spec_path, "containers")
    around: list[tuple[Path, Any]] = [
        (spec_path[:depth], dig(document.value, *spec_path[:depth])) for depth in range(len(spec_path))
    ]
    if isinstance(containers, list):
        around += (((*spec_path, "containers", index), container) for index, container in enumerate(containers))
    for path, fields in around:
        if isinstance(fields, dict) and (key := next((key for key in fields if key in _POD_FIELDS), None)):
            raise document.error((*path, key), f"{key} belongs in {dotted(spec_path)}; check the indentation")
    if not containers:
        cause = f"{dotted(spec_path)}.containers is missing; check the indentation, or render a patch first"
        raise document.error((*spec_path, "containers"), cause)
    for path, container in around[len(spec_path) :]:
        if isinstance(container, dict) and not container.get("image"):
            raise document.error(
                (*path, "image"), f"{dotted(path)} has no image; check the indentation, or render a patch first"
            )


def _placeholders(path: Path, value: Any) -> Iterator[Path]:
    if is_placeholder(value):
        yield path
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _placeholders((*path, key), key if is_placeholder(key) else item)
