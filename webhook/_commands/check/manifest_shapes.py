"""What the API server would refuse before a webhook saw it, as far as the checks read it.

This is no schema validator. It keeps a slip of the indentation from passing as a workload with nothing wrong.
"""

import re
import unicodedata
from typing import Any

from webhook._files.documents import Document
from webhook._files.yaml_values import UNRENDERED
from webhook._model import kinds
from webhook._model.objects import Path, dig, dotted
from webhook._model.shape import MalformedError, check_shape
from webhook._model.wording import nearest
from webhook._model.workload import Workload, template_path

JUDGED = (*kinds.WORKLOADS, kinds.DISRUPTION_BUDGET)

_JUDGED_BY_NAME = {kind.name: kind for kind in JUDGED}
_POD_FIELDS = frozenset(
    {
        "affinity",
        "containers",
        "imagePullSecrets",
        "initContainers",
        "nodeName",
        "nodeSelector",
        "priorityClassName",
        "runtimeClassName",
        "serviceAccountName",
        "tolerations",
        "topologySpreadConstraints",
        "volumes",
    }
)
_PLACEHOLDER = re.compile(r"\{\{|\$\{")
_BUILT_IN_GROUPS = ("", "apps", "batch", "extensions", "policy")


def check_manifest(document: Document) -> None:
    """Raises a FileError. Objects of kinds that willrun does not judge pass."""
    obj = document.value
    kind = kinds.kind_of(obj["apiVersion"], obj["kind"])
    if kind is None or kind not in JUDGED:
        _check_identity(document)
        return
    try:
        if kind is kinds.DISRUPTION_BUDGET:
            check_shape(obj)
        else:
            _check_nesting(document, (*template_path(kind), "spec"))
            for use in Workload(kind, obj).template.images:
                _check_rendered(document, use.path, use.text)
    except MalformedError as error:
        raise document.error(error.path, str(error)) from error
    if not (dig(obj, "metadata", "name") or dig(obj, "metadata", "generateName")):
        raise document.error(("metadata",), "metadata.name is missing; check the indentation")
    for key in ("name", "namespace"):
        _check_rendered(document, ("metadata", key), dig(obj, "metadata", key))


def _check_identity(document: Document) -> None:
    """A Deployment under v1, or a Deploymnet, would otherwise be passed over as some other kind."""
    obj = document.value
    if obj["apiVersion"].rpartition("/")[0].strip().lower() not in _BUILT_IN_GROUPS:
        return
    written = unicodedata.normalize("NFKC", obj["kind"]).strip()
    name = nearest(written, [name for name in _JUDGED_BY_NAME if abs(len(name) - len(written)) <= 1])
    if name:
        cause = f"no cluster serves this; write apiVersion: {_JUDGED_BY_NAME[name].api_version()} and kind: {name}"
        raise document.error(("apiVersion" if obj["kind"] == name else "kind",), cause)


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


def _check_rendered(document: Document, path: Path, value: object) -> None:
    if isinstance(value, str) and _PLACEHOLDER.search(value):
        raise document.error(path, UNRENDERED)
