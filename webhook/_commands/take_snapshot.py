"""`willrun snapshot`: the facts that --cluster-state reads. Keys of Secrets and ConfigMaps, but no values."""

from collections.abc import Iterator
from datetime import UTC, datetime

import orjson

from webhook import __version__
from webhook._cluster.api import Api, ApiError
from webhook._cluster.snapshot_source import HEADER
from webhook._cluster.trim import trim
from webhook._commands.batch import Progress
from webhook._commands.live_sources import policy_in_force
from webhook._facts.queries import PULL_SECRET_FIELD
from webhook._model import kinds
from webhook._model.objects import Json, controller_of, dig, labels_of
from webhook._policy.rules import without_sign_in

# Only for the arithmetic of disruption budgets.
_SCALED_KINDS = (kinds.DEPLOYMENT, kinds.STATEFUL_SET, kinds.REPLICA_SET)
_KINDS = (*kinds.CACHED_KINDS, kinds.SECRET, kinds.CONFIG_MAP, *_SCALED_KINDS)


def take_snapshot(api: Api, own_namespace: str, notes: list[str], progress: Progress) -> bytes:
    """A List in JSON, an object a line, so that two of them can be compared. Adds to `notes` what it left out."""
    policy = without_sign_in(policy_in_force(api, own_namespace, notes))
    listed, lines = [], []
    for kind in _KINDS:
        try:
            lines += [orjson.dumps(obj) for obj in _facts(api, kind, progress)]
            listed.append({"apiVersion": kind.api_version(), "kind": kind.name})
        except ApiError as error:
            if error.status != 403:
                raise
            notes.append(f"You may not list {kind.plural}, so the snapshot says nothing of them.")
    header = {
        "apiVersion": HEADER.api_version(),
        "kind": HEADER.name,
        "metadata": {"name": "snapshot", "creationTimestamp": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"},
        "takenBy": f"willrun {__version__}",
        "listed": listed,
        "policy": policy.model_dump(mode="json", by_alias=True, exclude_defaults=True),
    }
    return b'{"apiVersion":"v1","kind":"List","items":[\n%b\n]}' % b",\n".join([orjson.dumps(header), *lines])


def _facts(api: Api, kind: kinds.Kind, progress: Progress) -> Iterator[Json]:
    if kind.is_optional and not api.version(kind):
        return
    seen = 0
    for page in api.pages(kind, timeout=60):
        seen += len(page["items"])
        progress(f"Reading {kind.plural}", seen, None if page["metadata"].get("continue") else seen)
        for obj in page["items"]:
            if kind is kinds.REPLICA_SET and dig(controller_of(obj), "kind") == kinds.DEPLOYMENT.name:
                continue
            fact = trim(kind, obj)
            fact.pop(PULL_SECRET_FIELD, None)
            if kind in _SCALED_KINDS:  # A template's env and args may hold secrets.
                template = {"metadata": {"labels": labels_of(obj["spec"]["template"])}}
                fact["spec"] = {"replicas": obj["spec"].get("replicas"), "template": template}
            yield fact
