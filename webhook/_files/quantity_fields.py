"""Every quantity in the kinds that willrun reads, checked while the file and the line are still known."""

from typing import Any

from webhook._files.documents import Document
from webhook._files.placeholders import UNRENDERED, is_placeholder
from webhook._model.objects import Json, Path, dotted
from webhook._model.quantity import InvalidQuantityError, parse_quantity

# A shape is _QUANTITY, a list of one shape, or a mapping of shapes, in which _EACH stands for every key.
_QUANTITY, _EACH = object(), "*"
_AMOUNTS = {_EACH: _QUANTITY}
_RESOURCES = {"requests": _AMOUNTS, "limits": _AMOUNTS}
_CLAIM = {"spec": {"resources": _RESOURCES}, "status": {"capacity": _AMOUNTS}}
_FIELD_REFERENCE = {"resourceFieldRef": {"divisor": _QUANTITY}}
_CONTAINERS = [{"resources": _RESOURCES, "env": [{"valueFrom": _FIELD_REFERENCE}]}]
_VOLUME = {
    "emptyDir": {"sizeLimit": _QUANTITY},
    "ephemeral": {"volumeClaimTemplate": _CLAIM},
    "downwardAPI": {"items": [_FIELD_REFERENCE]},
}
_POD = {
    "spec": {
        "containers": _CONTAINERS,
        "initContainers": _CONTAINERS,
        "resources": _RESOURCES,
        "overhead": _AMOUNTS,
        "volumes": [_VOLUME],
    }
}
_CONTROLLER = {"spec": {"template": _POD, "volumeClaimTemplates": [_CLAIM]}}
_LIMIT = dict.fromkeys(("min", "max", "default", "defaultRequest", "maxLimitRequestRatio"), _AMOUNTS)
_SHAPES: dict[str, Json] = {
    "Pod": _POD,
    **dict.fromkeys(("apps/Deployment", "apps/StatefulSet", "apps/DaemonSet", "apps/ReplicaSet"), _CONTROLLER),
    **dict.fromkeys(("batch/Job", "ReplicationController"), _CONTROLLER),
    "batch/CronJob": {"spec": {"jobTemplate": _CONTROLLER}},
    "Node": {"status": {"allocatable": _AMOUNTS, "capacity": _AMOUNTS}},
    "LimitRange": {"spec": {"limits": [_LIMIT]}},
    "ResourceQuota": {"spec": {"hard": _AMOUNTS}, "status": {"hard": _AMOUNTS, "used": _AMOUNTS}},
    "PersistentVolumeClaim": _CLAIM,
    "PersistentVolume": {"spec": {"capacity": _AMOUNTS}},
    "node.k8s.io/RuntimeClass": {"overhead": {"podFixed": _AMOUNTS}},
    "resource.k8s.io/ResourceSlice": {"spec": {"devices": [{"capacity": {_EACH: {"value": _QUANTITY}}}]}},
    "karpenter.sh/NodePool": {"spec": {"limits": _AMOUNTS}},
}


def check_quantities(document: Document) -> None:
    """Raises a FileError."""
    obj = document.value
    if shape := _SHAPES.get(f"{obj['apiVersion'].rpartition('/')[0]}/{obj['kind']}".removeprefix("/")):
        _check(document, (), obj, shape)


def check_template_quantities(document: Document, path: Path, template: Json) -> None:
    """The same for a custom kind, whose policy says where its Pod templates are."""
    _check(document, path, template, _POD)
    _check(document, (), document.value, {"spec": {"volumeClaimTemplates": [_CLAIM]}})


def _check(document: Document, path: Path, value: Any, shape: Any) -> None:
    if value is None:
        return
    if shape is _QUANTITY:
        if problem := _problem(value):
            raise document.error(path, UNRENDERED if is_placeholder(value) else f"{dotted(path)} {problem}")
    elif type(value) is not type(shape):
        cause = f"{dotted(path)} must be {'a list' if isinstance(shape, list) else 'a mapping'}"
        raise document.error(path, UNRENDERED if is_placeholder(value) else cause)
    elif isinstance(shape, list):
        for index, item in enumerate(value):
            _check(document, (*path, index), item, shape[0])
    else:
        for key in value if _EACH in shape else shape:
            _check(document, (*path, key), value.get(key), shape.get(_EACH) or shape[key])


def _problem(value: Any) -> str | None:
    if isinstance(value, dict | list | bool):
        return "must be a quantity such as 500m, 2 or 1Gi"
    try:
        return "must not be negative" if parse_quantity(value) < 0 else None
    except InvalidQuantityError as error:
        return f"is invalid: {error}"
