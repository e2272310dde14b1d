"""The types of the fields that willrun reads, checked once so that no reader has to.

Only types are judged, and only of those fields. Everything else is the API server's business.
"""

from typing import Any

from pydantic_core import CoreSchema, SchemaValidator, ValidationError, core_schema

from webhook._model.objects import Path, dotted

_QUANTITY = _INT_OR_TEXT = (str, int, float)
_LABELS = {str: (str, type(None))}
_AMOUNTS = {str: (*_QUANTITY, type(None))}
_EXPRESSIONS = [{"key": str, "operator": str, "values": [str]}]
_SELECTOR = {"matchLabels": _LABELS, "matchExpressions": _EXPRESSIONS}
_RESOURCES = {"requests": _AMOUNTS, "limits": _AMOUNTS}
_NAMED = {"name": str, "key": str, "optional": bool}
_PROJECTION = {"name": str, "secretName": str, "optional": bool, "items": [{"key": str, "path": str}]}
_RESOURCE_FIELD = {"resourceFieldRef": {"containerName": str}}
_DOWNWARD = {"items": [{"path": str, **_RESOURCE_FIELD}]}
_SECURITY = {
    "runAsNonRoot": bool,
    "runAsUser": int,
    "runAsGroup": int,
    "sysctls": [{"name": str, "value": str}],
    "capabilities": {"add": [str], "drop": [str]},
    "fsGroup": int,
    "supplementalGroups": [int],
    "seLinuxOptions": {"level": str},
    "windowsOptions": {"hostProcess": bool, "runAsUserName": str},
}
_CLAIM_TEMPLATE = {
    "metadata": {"name": str, "annotations": _LABELS},
    "spec": {
        "storageClassName": str,
        "volumeName": str,
        "volumeMode": str,
        "accessModes": [str],
        "selector": _SELECTOR,
        "resources": _RESOURCES,
    },
}
_POD_TERMS = {
    "requiredDuringSchedulingIgnoredDuringExecution": [
        {"topologyKey": str, "labelSelector": _SELECTOR, "namespaces": [str], "matchLabelKeys": [str]}
    ]
}
_METADATA = {
    "name": str,
    "generateName": str,
    "namespace": str,
    "labels": _LABELS,
    "annotations": _LABELS,
    "ownerReferences": [{"apiVersion": str, "kind": str, "name": str, "uid": str}],
    "managedFields": [{"manager": str}],
}
_CONTAINERS = [
    {
        "name": str,
        "image": str,
        "resources": _RESOURCES,
        "ports": [{"name": str, "containerPort": int, "hostPort": int}],
        "command": [str],
        "args": [str],
        "workingDir": str,
        "terminationMessagePath": str,
        "env": [{"name": str, "valueFrom": {"secretKeyRef": _NAMED, "configMapKeyRef": _NAMED, **_RESOURCE_FIELD}}],
        "envFrom": [{"prefix": str, "secretRef": _NAMED, "configMapRef": _NAMED}],
        "volumeMounts": [{"name": str, "mountPath": str, "subPath": str, "subPathExpr": str}],
        "volumeDevices": [{"name": str, "devicePath": str}],
        "securityContext": _SECURITY,
    }
]
_VOLUME = {
    "name": str,
    "secret": _PROJECTION,
    "configMap": _PROJECTION,
    "projected": {"sources": [{"secret": _PROJECTION, "configMap": _PROJECTION, "downwardAPI": _DOWNWARD}]},
    "downwardAPI": _DOWNWARD,
    "emptyDir": {"medium": str},
    "persistentVolumeClaim": {"claimName": str},
    "ephemeral": {"volumeClaimTemplate": _CLAIM_TEMPLATE},
    "csi": {"driver": str, "volumeAttributes": _LABELS, "nodePublishSecretRef": _NAMED},
    "image": {"reference": str},
}
_POD_SPEC = {
    "containers": _CONTAINERS,
    "initContainers": _CONTAINERS,
    "volumes": [_VOLUME],
    "nodeName": str,
    "hostname": str,
    "subdomain": str,
    "nodeSelector": _LABELS,
    "affinity": {
        "nodeAffinity": {
            "requiredDuringSchedulingIgnoredDuringExecution": {
                "nodeSelectorTerms": [{"matchExpressions": _EXPRESSIONS, "matchFields": _EXPRESSIONS}]
            }
        },
        "podAffinity": _POD_TERMS,
        "podAntiAffinity": _POD_TERMS,
    },
    "tolerations": [{"key": str, "operator": str, "value": str, "effect": str}],
    "topologySpreadConstraints": [
        {"topologyKey": str, "labelSelector": _SELECTOR, "maxSkew": int, "minDomains": int, "matchLabelKeys": [str]}
    ],
    "os": {"name": str},
    "resources": _RESOURCES,
    "overhead": _AMOUNTS,
    "imagePullSecrets": [_NAMED],
    "securityContext": _SECURITY,
    "serviceAccountName": str,
    "serviceAccount": str,
    "priorityClassName": str,
    "runtimeClassName": str,
    "schedulerName": str,
    "resourceClaims": [{"name": str, "resourceClaimName": str, "resourceClaimTemplateName": str}],
}
_TEMPLATE = {"metadata": _METADATA, "spec": _POD_SPEC}
_STRATEGY = {"rollingUpdate": {"maxSurge": _INT_OR_TEXT, "maxUnavailable": _INT_OR_TEXT, "partition": int}}
_CONTROLLER = {
    "metadata": _METADATA,
    "spec": {
        "replicas": int,
        "serviceName": str,
        "selector": _SELECTOR,
        "template": _TEMPLATE,
        "jobTemplate": {"metadata": _METADATA, "spec": {"template": _TEMPLATE}},
        "strategy": _STRATEGY,
        "updateStrategy": _STRATEGY,
        "ordinals": {"start": int},
        "volumeClaimTemplates": [_CLAIM_TEMPLATE],
        "minAvailable": _INT_OR_TEXT,
        "maxUnavailable": _INT_OR_TEXT,
    },
}
_SCALARS: dict[type, CoreSchema] = {
    str: core_schema.str_schema(strict=True),
    int: core_schema.int_schema(strict=True),
    float: core_schema.float_schema(strict=True),
    bool: core_schema.bool_schema(strict=True),
    type(None): core_schema.none_schema(),
}
_EXPECTED = {"string": "text; put it in quotes", "int": "a whole number", "bool": "true or false", "list": "a list"}


class MalformedError(ValueError):
    """An object that the API server would refuse. `path` leads to the field at fault."""

    def __init__(self, path: Path, problem: str) -> None:
        super().__init__(f"{dotted(path) or 'the object'} {problem}")
        self.path = path


def _schema(shape: Any) -> CoreSchema:
    if isinstance(shape, type):
        return _SCALARS[shape]
    if isinstance(shape, tuple):
        error = "quantity_type" if int in shape else "string_type"
        return core_schema.union_schema(
            [_SCALARS[choice] for choice in shape],
            mode="left_to_right",
            custom_error_type=error,
            custom_error_message=None if error == "string_type" else error,
        )
    if isinstance(shape, list):
        return core_schema.list_schema(_schema(shape[0]), strict=True)
    if str in shape:
        return core_schema.dict_schema(_SCALARS[str], _schema(shape[str]), strict=True)
    fields = {
        name: core_schema.typed_dict_field(core_schema.nullable_schema(_schema(field)), required=False)
        for name, field in shape.items()
    }
    return core_schema.typed_dict_schema(fields, strict=True)


_POD_VALIDATOR = SchemaValidator(_schema(_TEMPLATE))
_CONTROLLER_VALIDATOR = SchemaValidator(_schema(_CONTROLLER))
_CUSTOM_VALIDATOR = SchemaValidator(
    _schema({"metadata": _METADATA, "spec": {"volumeClaimTemplates": [_CLAIM_TEMPLATE]}})
)


def check_shape(obj: object, *, is_pod: bool = False) -> None:
    """Raise MalformedError for a built-in workload or a disruption budget with a field of the wrong type."""
    _validate(_POD_VALIDATOR if is_pod else _CONTROLLER_VALIDATOR, obj, ())


def check_custom_shape(obj: object) -> None:
    """The same for a custom workload, its templates aside."""
    _validate(_CUSTOM_VALIDATOR, obj, ())


def check_template_shape(template: object, path: Path) -> None:
    _validate(_POD_VALIDATOR, template, path)


def _validate(validator: SchemaValidator, value: object, path: Path) -> None:
    try:
        validator.validate_python(value)
    except ValidationError as error:
        first = error.errors(include_url=False, include_input=False)[0]
        wanted = first["type"].partition("_")[0]
        expected = "a number or text" if wanted == "quantity" else _EXPECTED.get(wanted, "a mapping")
        inner = (step for step in first["loc"] if step != "[key]")
        raise MalformedError((*path, *inner), f"must be {expected}") from None
