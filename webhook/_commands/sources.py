"""Where a scan's facts and policy come from."""

import pathlib
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from webhook._cluster.snapshot_source import Snapshot, read_snapshot
from webhook._facts.queries import ClusterSource
from webhook._model import kinds
from webhook._model.wording import listing
from webhook._policy.parse import read_policy
from webhook._policy.rules import without_sign_in
from webhook._policy.schema import Policy

if TYPE_CHECKING:
    from webhook._cluster.api import Api

# No workload names these, so no finding would say that they were missed.
_AMBIENT_KINDS = (kinds.LIMIT_RANGE, kinds.RESOURCE_QUOTA, kinds.DISRUPTION_BUDGET, kinds.NODE_POOL)


@dataclass(frozen=True, slots=True)
class PolicyChoice:
    file: pathlib.Path | None
    namespace: str  # willrun's own.

    def from_file(self) -> Policy | None:
        return read_policy(self.file) if self.file else None


@dataclass(frozen=True, slots=True)
class Sources:
    cluster: ClusterSource
    policy: Policy
    own_namespace: str
    notes: list[str] = field(default_factory=list)
    api: "Api | None" = None


def from_snapshot(path: pathlib.Path, choice: PolicyChoice) -> Sources:
    policy, snapshot = choice.from_file(), read_snapshot(path)
    notes = []
    if absent := [kind.plural for kind in _AMBIENT_KINDS if not snapshot.knows(kind)]:
        notes.append(f"The cluster state says nothing of {listing(absent, conjunction='or')}; none were assumed.")
    return Sources(snapshot, policy or without_sign_in(snapshot.policy(choice.namespace)), choice.namespace, notes)


def from_nothing(why: str, choice: PolicyChoice) -> Sources:
    note = (
        f"No cluster was asked ({why}), so nodes, volumes, quotas and objects outside the input were left out. "
        "Pass --kubeconfig or --cluster-state."
    )
    return Sources(Snapshot([]), choice.from_file() or Policy(), choice.namespace, [note])
