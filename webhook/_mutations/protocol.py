"""What a mutation is: a module with the two functions of `Mutator`, listed in plan.py."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from webhook._facts.facts import Facts
from webhook._facts.owners import Owners
from webhook._model.findings import Finding
from webhook._model.kinds import DAEMON_SET, POD
from webhook._model.knowledge import Unknown
from webhook._model.workload import Workload
from webhook._mutations.draft import Draft
from webhook._mutations.record import Record
from webhook._policy.schema import Policy


@dataclass(frozen=True, slots=True)
class Occasion:
    """A new Pod, a new template, or a template that changes anyway: the only moments to add something."""

    workload: Workload
    owners: Owners
    facts: Facts
    policy: Policy
    ours: Record  # Our changes that it arrives with.
    on_pods: bool  # The top-level workload is stored as submitted, and its Pods are changed.
    is_exempt: bool = False
    old: Workload | None = None
    is_restart: bool = False

    @property
    def is_owned_pod(self) -> bool:
        return self.workload.kind is POD and self.workload.controller is not None

    @property
    def is_daemon_pod(self) -> bool:
        """Its controller has already chosen its node, from the template alone."""
        return (self.workload.controller or {}).get("kind") == DAEMON_SET.name


class Change(NamedTuple):
    type: str  # A label of willrun_mutations_total.
    verbs: tuple[str, str]  # As in ("pin", "pinned").
    what: str
    reason: str = ""  # A clause that "so willrun ..." can follow.

    def describe(self, *, made: bool) -> str:
        action = f"willrun {self.verbs[1] if made else f'would {self.verbs[0]}'} {self.what}"
        return f"{self.reason}, so {action}" if self.reason else action


@dataclass(frozen=True, slots=True)
class Proposal:
    # Where nothing new may be added, under an exemption or outside `mode: enforce`.
    kept: Draft = field(default_factory=Draft)
    wanted: Draft = field(default_factory=Draft)
    changes: Sequence[Change] = ()  # What `wanted` has and `kept` has not.
    skipped: Mapping[str, Unknown] = field(default_factory=dict)  # By what was left undone.
    notices: Sequence[Finding] = ()


class Mutator(Protocol):
    def propose(self, occasion: Occasion, so_far: Draft) -> Proposal:
        """What it wants, and what it records. `so_far` is what the mutations before it want."""

    def put_back(self, new: Workload, old: Workload) -> Draft:
        """What an update dropped, for the same manifest again or for any update of a Pod or Job.

        It depends on nothing but the two objects, so that neither a policy nor an outage can start a rollout.
        """
