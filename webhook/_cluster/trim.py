"""Objects, cut down to the fields in use. The results are still plain Kubernetes objects.

No value of a Secret or ConfigMap survives, but for a pull secret's, which is kept out of the JSON.
"""

import base64
from typing import Any

import yaml

from webhook._facts.queries import AUTOSCALER_STATUS, NODE_GROUPS_ANNOTATION, PULL_SECRET_FIELD
from webhook._model import kinds
from webhook._model.image_facts import PullSecret
from webhook._model.kinds import Kind
from webhook._model.knowledge import Cause, Unknown
from webhook._model.objects import Json, annotations_of, dig, name_of

_ALL = True
_CONDITIONS = {"type": _ALL, "status": _ALL}
_STATUSES = {"restartCount": _ALL, "state": {"waiting": {"reason": _ALL}}}
_OWNED = {"labels": _ALL, "ownerReferences": _ALL, "uid": _ALL}
_MACHINES = {"metadata": {"ownerReferences": _ALL}, "spec": {"template": {"metadata": {"labels": _ALL}}}}
_WORKLOAD = {
    "metadata": {**_OWNED, "managedFields": {"manager": _ALL, "subresource": _ALL}},
    "spec": _ALL,
}
_FIELDS: dict[Kind, Json] = {
    **dict.fromkeys(kinds.WORKLOADS, _WORKLOAD),
    kinds.POD: {
        "metadata": {**_OWNED, "creationTimestamp": _ALL, "deletionTimestamp": _ALL},
        "spec": {"containers": {"name": _ALL, "image": _ALL}, "nodeSelector": _ALL},
        "status": {
            "phase": _ALL,
            "conditions": {**_CONDITIONS, "lastTransitionTime": _ALL},
            "containerStatuses": _STATUSES,
            "initContainerStatuses": _STATUSES,
        },
    },
    kinds.CONTROLLER_REVISION: {"metadata": _OWNED, "data": _ALL},
    kinds.NODE: {
        "metadata": {"labels": _ALL},
        "spec": {"taints": {"key": _ALL, "value": _ALL, "effect": _ALL}, "unschedulable": _ALL, "providerID": _ALL},
        "status": {
            "allocatable": _ALL,
            "capacity": _ALL,
            "conditions": _CONDITIONS,
            "images": {"names": _ALL},
            "nodeInfo": {"operatingSystem": _ALL, "architecture": _ALL, "kubeletVersion": _ALL},
        },
    },
    kinds.NAMESPACE: {"metadata": {"labels": _ALL}},
    kinds.SECRET: {"type": _ALL},
    kinds.SERVICE_ACCOUNT: {"imagePullSecrets": _ALL},
    kinds.LIMIT_RANGE: {"spec": _ALL},
    kinds.RESOURCE_QUOTA: {"spec": _ALL},
    kinds.CLAIM: {
        "metadata": {"deletionTimestamp": _ALL},
        "spec": {"volumeName": _ALL, "storageClassName": _ALL, "accessModes": _ALL},
        "status": {"phase": _ALL},
    },
    kinds.VOLUME: {"spec": {"nodeAffinity": _ALL, "storageClassName": _ALL}},
    kinds.RUNTIME_CLASS: {"scheduling": _ALL, "overhead": _ALL},
    kinds.DISRUPTION_BUDGET: {"spec": _ALL},
    kinds.MUTATING_WEBHOOKS: {"webhooks": {"name": _ALL, "rules": _ALL}},
    kinds.SECRET_PROVIDER_CLASS: {"spec": {"secretObjects": {"secretName": _ALL}}},
    kinds.NODE_POOL: {
        "metadata": {"deletionTimestamp": _ALL},
        "spec": {"template": _ALL, "replicas": _ALL},
        "status": {"conditions": _CONDITIONS},
    },
    kinds.MACHINE_DEPLOYMENT: _MACHINES,
    kinds.MACHINE_SET: _MACHINES,
    kinds.IMAGE_STREAM: {"spec": {"lookupPolicy": _ALL}},
}
_ANNOTATIONS = (
    "willrun.dev/",
    "argocd.argoproj.io/",
    "meta.helm.sh/",
    "scheduler.alpha.kubernetes.io/",
    "openshift.io/node-selector",
    "cluster-autoscaler.kubernetes.io/",
    "capacity.cluster-autoscaler.kubernetes.io/",
    "cluster.x-k8s.io/cluster-api-autoscaler-",
)
_PULL_SECRET_KEYS = {"kubernetes.io/dockerconfigjson": ".dockerconfigjson", "kubernetes.io/dockercfg": ".dockercfg"}


def trim(kind: Kind, obj: Json) -> Json:
    trimmed: Json = {"apiVersion": obj.get("apiVersion") or kind.api_version(), "kind": kind.name, "metadata": {}}
    trimmed |= _pick(obj, _FIELDS.get(kind, {}))
    trimmed["metadata"] = _pick(obj.get("metadata") or {}, {"name": _ALL, "namespace": _ALL}) | trimmed["metadata"]
    annotations = {key: value for key, value in annotations_of(obj).items() if key.startswith(_ANNOTATIONS)}
    if kind in (kinds.SECRET, kinds.CONFIG_MAP):
        trimmed["data"] = {key: "" for field in ("data", "stringData", "binaryData") for key in obj.get(field) or ()}
    if kind is kinds.SECRET and (key := _PULL_SECRET_KEYS.get(obj.get("type") or "")):
        trimmed[PULL_SECRET_FIELD] = _pull_secret(obj, key)
    if kind is kinds.CONFIG_MAP and name_of(obj) == AUTOSCALER_STATUS and (groups := _node_groups(obj)):
        annotations[NODE_GROUPS_ANNOTATION] = ",".join(groups)
    if annotations:
        trimmed["metadata"]["annotations"] = annotations
    return trimmed


def _pick(value: Any, fields: Json) -> Any:
    if isinstance(value, list):
        return [_pick(item, fields) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        name: value[name] if wanted is _ALL else _pick(value[name], wanted)
        for name, wanted in fields.items()
        if value.get(name) is not None
    }


def _pull_secret(secret: Json, key: str) -> PullSecret | Unknown:
    try:
        content = str(dig(secret, "stringData", key) or "").encode() or base64.b64decode(dig(secret, "data", key) or "")
    except (ValueError, TypeError):
        content = b""
    if not content:
        return Unknown(Cause.NOT_IN_SNAPSHOT, f"the value of pull secret {name_of(secret)} is not at hand")
    return PullSecret(name_of(secret), content, legacy=key == ".dockercfg")


def _node_groups(config_map: Json) -> list[str]:
    """Empty where the status is not YAML, as before cluster-autoscaler 1.30."""
    try:
        return sorted(str(group["name"]) for group in yaml.safe_load(config_map["data"]["status"])["nodeGroups"])
    except (yaml.YAMLError, KeyError, TypeError, AttributeError, ValueError, RecursionError):
        return []
