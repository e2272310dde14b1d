"""A workload with all that hangs on it: what it owns, its Pods, their claims, and the Events on each.

Every read is within the workload's namespace, and is one that the `view` ClusterRole allows.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import cached_property

from webhook._cluster.api import METADATA_ONLY, Api, ApiError
from webhook._commands.ownership import KNATIVE_SERVICE_LABEL, ending, identity, is_active, parent, pods_asked_for
from webhook._model import kinds
from webhook._model.kinds import Kind
from webhook._model.knowledge import Unknown
from webhook._model.objects import Json, dig, is_ready, name_of, selector_query
from webhook._model.wording import nearest
from webhook._model.workload import Workload
from webhook._report.report import CommandError, PodCount

_OWNS = {kinds.DEPLOYMENT: (kinds.REPLICA_SET,), kinds.CRON_JOB: (kinds.JOB,), kinds.ROLLOUT: (kinds.REPLICA_SET,)}
# Each may own those after it.
_A_CUSTOM_KIND_MAY_OWN = (
    kinds.DEPLOYMENT,
    kinds.STATEFUL_SET,
    kinds.DAEMON_SET,
    kinds.JOB,
    kinds.REPLICA_SET,
    kinds.REPLICATION_CONTROLLER,
)


class Family:
    def __init__(self, api: Api, kind: Kind, namespace: str, name: str) -> None:
        """Raises CommandError or ApiError where the workload or its Pods cannot be read."""
        self._api, self._namespace = api, namespace
        self.gaps: list[Unknown] = []
        self.workload = Workload(kind, self._find(kind, name))
        self.members = [self.workload.raw]  # Owners before what they own.
        if kind is kinds.POD:
            self.pods = [self.workload.raw]
            return
        is_flat = self.workload.is_built_in or kind is kinds.REPLICATION_CONTROLLER
        for owned in _OWNS.get(kind, () if is_flat else _A_CUSTOM_KIND_MAY_OWN):
            self.members += self._owned(owned)
        if kind is kinds.CRON_JOB:
            jobs = sorted(self.members[1:], key=created)
            self.members[1:] = [job for job in jobs if not ending(job)] or jobs[-1:]
        self.pods = sorted(self._owned(kinds.POD), key=name_of)

    @cached_property
    def active_pods(self) -> list[Json]:
        """A Pod that is asked about by name counts until it has ended."""
        return [pod for pod in self.pods if is_active(pod) or (pod is self.workload.raw and not ending(pod))]

    def pod_count(self) -> PodCount:
        makers = [self.workload]
        if self.workload.kind is kinds.CRON_JOB:
            makers = [Workload(kinds.JOB, job) for job in self.members[1:]]
        asked_for = sum(pods_asked_for(maker) for maker in makers if not ending(maker.raw))
        return PodCount(sum(map(is_ready, self.active_pods)), max(len(self.active_pods), asked_for))

    def is_between_revisions(self) -> bool:
        """Whether several of what it owns ask for Pods, as its ReplicaSets do during a rollout."""
        return sum(bool(dig(member, "spec", "replicas")) for member in self.members[1:]) > 1

    def events(self, obj: Json, *reasons: str) -> list[Json]:
        """Oldest first."""
        return [event for event in self._events.get(obj["metadata"]["uid"], ()) if event.get("reason") in reasons]

    def claims(self, pod: Json) -> Iterator[tuple[str, Json | None]]:
        """Each by name, with None for one that does not exist. Nothing, where claims cannot be read."""
        for name in _claim_names(pod) if self._claims is not None else ():
            yield name, (self._claims or {}).get(name)

    @cached_property
    def _claims(self) -> dict[str, Json] | None:
        names = {name for pod in self.pods for name in _claim_names(pod)}
        with self._if_permitted(kinds.CLAIM):
            claims = self._api.items(kinds.CLAIM, self._namespace) if names else ()
            return {name_of(claim): claim for claim in claims if name_of(claim) in names}
        return None

    @cached_property
    def _events(self) -> dict[str, list[Json]]:
        """One list for all: the API server goes through the whole namespace for each, whatever the filter."""
        uids = {obj["metadata"]["uid"] for obj in (*self.members, *self.pods, *(self._claims or {}).values())}
        by_uid: defaultdict[str, list[Json]] = defaultdict(list)
        with self._if_permitted(kinds.EVENT):
            events = self._api.items(kinds.EVENT, self._namespace)
            for event in sorted((one for one in events if dig(one, "involvedObject", "uid") in uids), key=_last_seen):
                by_uid[event["involvedObject"]["uid"]].append(event)
        return by_uid

    @contextmanager
    def _if_permitted(self, kind: Kind) -> Iterator[None]:
        try:
            yield
        except ApiError as error:
            self.gaps.append(error.unknown(kind))

    def _find(self, kind: Kind, name: str) -> Json:
        if not self._api.version(kind):
            raise CommandError(f"the cluster has no {kind.plural}.{kind.group}")
        if found := self._api.get(kind, self._namespace, name):
            return found
        names: list[str] = []
        with self._if_permitted(kind):
            pages = self._api.pages(kind, self._namespace, accept=METADATA_ONLY)
            names = [name_of(other) for page in pages for other in page["items"]]
        hint = f"did you mean {near}?" if (near := nearest(name, names)) else "-n names another"
        raise CommandError(f"there is no {kind.name} {name} in namespace {self._namespace}; {hint}")

    def _owned(self, kind: Kind) -> list[Json]:
        owners = set(map(identity, self.members))
        found = self._api.items(kind, self._namespace, {"labelSelector": self._selector(kind)})
        return [obj for obj in found if parent(obj) in owners]

    def _selector(self, kind: Kind) -> str:
        """Only narrows the list. Ownership decides."""
        workload = self.workload
        if workload.kind.group == "serving.knative.dev":
            return f"{KNATIVE_SERVICE_LABEL}={workload.name}"
        if workload.kind is kinds.CRON_JOB and kind is kinds.POD and len(self.members) == 2:
            return selector_query(self.members[1]["spec"].get("selector"))
        return selector_query(workload.spec.get("selector")) if workload.is_built_in else ""


def created(obj: Json) -> str:
    return str(obj["metadata"]["creationTimestamp"])


def since(timestamp: str) -> timedelta:
    return datetime.now(UTC) - datetime.fromisoformat(timestamp)


def _claim_names(pod: Json) -> Iterable[str]:
    for volume in pod["spec"].get("volumes") or ():
        if "ephemeral" in volume:
            yield f"{name_of(pod)}-{volume['name']}"
        elif name := dig(volume, "persistentVolumeClaim", "claimName"):
            yield name


def _last_seen(event: Json) -> tuple[str, str]:
    """To the second. An Event's name ends in the nanosecond at which it was first seen."""
    latest = dig(event, "series", "lastObservedTime") or event.get("lastTimestamp") or event.get("eventTime")
    return str(latest or created(event))[:19], name_of(event)
