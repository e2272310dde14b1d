"""Where a scan's facts and policy come from."""

import pathlib
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from webhook._cluster.overlay import Overlay
from webhook._cluster.snapshot_source import Snapshot
from webhook._commands.from_files import as_snapshot, unknown_keys
from webhook._facts.queries import ClusterSource
from webhook._files.documents import Document
from webhook._files.file_error import FileError
from webhook._files.object_files import read_documents
from webhook._files.unreadable import Unreadable
from webhook._model import kinds
from webhook._model.wording import listing
from webhook._policy.parse import read_policy
from webhook._policy.rules import without_rehearsal, without_sign_in
from webhook._policy.schema import Policy

if TYPE_CHECKING:
    from webhook._cluster.api import Api

# No workload names these, so no finding would say that they were missed.
_AMBIENT_KINDS = (kinds.LIMIT_RANGE, kinds.RESOURCE_QUOTA, kinds.DISRUPTION_BUDGET, kinds.NODE_POOL)


@dataclass(frozen=True, slots=True)
class PolicyChoice:
    file: pathlib.Path | None
    namespace: str  # willrun's own.
    rehearses: bool = True  # False for --no-rehearse.

    def from_file(self) -> Policy | None:
        return read_policy(self.file) if self.file else None

    def with_flags(self, policy: Policy) -> Policy:
        return policy if self.rehearses else without_rehearsal(policy)


@dataclass(frozen=True, slots=True)
class Sources:
    cluster: ClusterSource
    policy: Policy
    own_namespace: str
    notes: list[str] = field(default_factory=list)
    api: "Api | None" = None
    errors: list[FileError] = field(default_factory=list)  # In the cluster state. Their objects are unknown.


def from_snapshot(path: pathlib.Path, choice: PolicyChoice) -> Sources:
    policy, found = choice.from_file(), list(read_documents(path))
    snapshot, documents, refused = as_snapshot([one for one in found if isinstance(one, Document)])
    unreadable = [*(one for one in found if isinstance(one, Unreadable)), *refused]
    unknown = unknown_keys(unreadable, (document.value for document in documents), "default")
    notes, lost = [], {kind for kind, _, _ in unknown}
    if absent := [kind.plural for kind in _AMBIENT_KINDS if not (snapshot.knows(kind) or kind in lost)]:
        notes.append(f"The cluster state says nothing of {listing(absent, conjunction='or')}; none were assumed.")
    return Sources(
        Overlay(snapshot, unknown=unknown) if unknown else snapshot,
        policy or without_sign_in(snapshot.policy(choice.namespace)),
        choice.namespace,
        notes,
        errors=[fault.error for fault in unreadable],
    )


def from_nothing(why: str, choice: PolicyChoice) -> Sources:
    note = (
        f"No cluster was asked ({why}), so nodes, volumes, quotas and objects outside the input were left out. "
        "Pass --kubeconfig or --cluster-state."
    )
    return Sources(Snapshot([]), choice.from_file() or Policy(), choice.namespace, [note])
