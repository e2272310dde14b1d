"""What applying a manifest over a stored object would send to the webhook, worked out from a read alone.

The stored object has the API server's defaults and the edits of other tools. Without them, the same manifest would
look like a new template, and a toleration that was patched in by hand would seem to be taken out.
"""

import copy
import json
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from webhook._model.kinds import POD, Kind
from webhook._model.knowledge import Cause, Unknown
from webhook._model.objects import Json, annotations_of, dig, name_of, namespace_of
from webhook._model.quantity import InvalidQuantityError, parse_quantity
from webhook._model.shape import MalformedError
from webhook._model.workload import Workload

if TYPE_CHECKING:
    from webhook._cluster.api import Api

_HOOKS = ("helm.sh/hook", "argocd.argoproj.io/hook")
_SET_BY_SERVER = ("uid", "generation", "creationTimestamp", "resourceVersion", "managedFields")
# By the name of a field in a Pod template, what the API server may write where a manifest leaves it out.
_DEFAULTS: dict[str, tuple[object, ...]] = {
    "apiVersion": ("v1",),
    "creationTimestamp": (None,),
    "defaultMode": (0o644,),
    "divisor": ("0",),
    "dnsPolicy": ("ClusterFirst",),
    "expirationSeconds": (3600,),
    "failureThreshold": (3,),
    "imagePullPolicy": ("Always", "IfNotPresent"),
    "metadata": ({}, {"creationTimestamp": None}),
    "path": ("/",),
    "periodSeconds": (10,),
    "protocol": ("TCP",),
    "pullPolicy": ("Always", "IfNotPresent"),
    "resources": ({},),
    "restartPolicy": ("Always",),
    "schedulerName": ("default-scheduler",),
    "scheme": ("HTTP",),
    "securityContext": ({},),
    "service": ("",),
    "successThreshold": (1,),
    "terminationGracePeriodSeconds": (30,),
    "terminationMessagePath": ("/dev/termination-log",),
    "terminationMessagePolicy": ("File",),
    "timeoutSeconds": (1,),
    "type": ("",),
    "volumeMode": ("Filesystem",),
}
_AMOUNTS = ("requests", "limits", "overhead", "emptyDir")
_FREE_FORM = ("labels", "annotations", "nodeSelector", "matchLabels")
# Charts often write these out as {}, "", 0 or false. For other fields, such as storageClassName, that has a meaning.
_OMITTED_IF_EMPTY = (
    *_FREE_FORM,
    *("requests", "limits", "value", "subPath", "readOnly", "initialDelaySeconds", "priorityClassName"),
    *("hostNetwork", "hostPID", "hostIPC", "stdin", "tty"),
)


def stored_version(api: "Api", kind: Kind, manifest: Json) -> Json | Unknown | None:
    """None where a new object would be made: a Pod is replaced to change it, and so is a deploy tool's hook."""
    from webhook._cluster.api import ApiError  # Slow to import, and most runs have no cluster.

    if kind is POD or any(hook in annotations_of(manifest) for hook in _HOOKS):
        return None
    as_written = replace(kind, versions=(manifest["apiVersion"].rpartition("/")[2],))
    try:
        stored = api.get(as_written, namespace_of(manifest), name_of(manifest))
        if stored:
            Workload(kind, stored)
    except ApiError as error:
        return error.unknown(kind)
    except MalformedError:  # A CRD may have let anything in.
        return Unknown(Cause.BAD_RESPONSE, "the stored one has a field of the wrong type")
    return None if dig(stored, "metadata", "deletionTimestamp") else stored


def applied_over(manifest: Json, stored: Json) -> tuple[Json, str]:
    """The object, and the field manager that would send it."""
    obj = copy.deepcopy(manifest)
    managers = dig(stored, "metadata", "managedFields") or []
    # The tool that deploys it wrote most of its spec. What that tool no longer sends is removed.
    deployer: Json = max(managers, key=lambda entry: len(str(dig(entry, "fieldsV1", "f:spec"))), default={})
    for entry in managers:
        if entry is not deployer:
            _keep_owned(obj, stored, entry.get("fieldsV1") or {})
    _as_stored(obj.get("spec"), stored.get("spec"))
    obj["metadata"] |= {key: stored["metadata"][key] for key in _SET_BY_SERVER if key in stored["metadata"]}
    return obj | {"status": stored.get("status") or {}}, deployer.get("manager") or "kubectl"


def _keep_owned(new: Any, stored: Any, owned: Json) -> None:
    """Copies what another manager owns and the manifest is silent on. `owned` is in the form of fieldsV1."""
    for step, inside in owned.items():
        form, _, key = step.partition(":")
        if form == "f" and isinstance(new, dict) and isinstance(stored, dict) and key in stored:
            if new.get(key) is None:
                new[key] = type(stored[key])() if inside else copy.deepcopy(stored[key])
            _keep_owned(new[key], stored[key], inside)
        elif form == "k" and isinstance(new, list) and (old := _item(stored, identity := json.loads(key))):
            if item := _item(new, identity):
                _keep_owned(item, old, inside)
            elif "." in inside:  # It added the item, and did not only edit one that the manifest has dropped.
                new.append(copy.deepcopy(old))


def _item(items: list[Any], identity: Json) -> Json | None:
    # A port is known by its protocol too, which a manifest leaves out.
    mappings = (item for item in items if isinstance(item, dict))
    return next((item for item in mappings if identity.items() <= ({"protocol": "TCP"} | item).items()), None)


def _as_stored(new: Any, stored: Any, *, holds_amounts: bool = False) -> None:
    """Spells `new` like `stored` wherever they mean the same to the API server."""
    if isinstance(new, list) and isinstance(stored, list):
        for item, old in zip(new, stored, strict=False):
            _as_stored(item, old)
    if not (isinstance(new, dict) and isinstance(stored, dict)):
        return
    for key, value in list(new.items()):
        if value is None or (not value and key not in stored and (value == [] or key in _OMITTED_IF_EMPTY)):
            del new[key]
        elif holds_amounts and _is_same_amount(value, stored.get(key)):
            new[key] = stored[key]
        elif key not in _FREE_FORM:
            _as_stored(value, stored.get(key), holds_amounts=key in _AMOUNTS)
    new |= {key: old for key, old in stored.items() if key not in new and old in _DEFAULTS.get(key, ())}
    for alias, other in (("serviceAccount", "serviceAccountName"), ("serviceAccountName", "serviceAccount")):
        if alias in stored and other in new:
            new.setdefault(alias, new[other])


def _is_same_amount(written: Any, stored: Any) -> bool:
    with suppress(InvalidQuantityError):
        return isinstance(stored, str) and parse_quantity(str(written)) == parse_quantity(stored)
    return False
