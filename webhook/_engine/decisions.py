"""What the engine decides, before anyone has put it into words."""

from dataclasses import dataclass, field

from webhook._engine.scope import Bypass
from webhook._model.findings import Finding, Unchecked, Verdict
from webhook._model.knowledge import Unknown
from webhook._model.objects import Json
from webhook._model.subject import Subject
from webhook._mutations.protocol import Change
from webhook._policy.schema import Policy


@dataclass(slots=True)
class Mutation:
    subject: Subject
    policy: Policy
    patch: list[Json] = field(default_factory=list)
    # New changes. Unless the mode is enforce, they are what would have been done, and are not in the patch.
    changes: list[Change] = field(default_factory=list)
    skipped: dict[str, Unknown] = field(default_factory=dict)  # By what was left undone, as in "pin app:1".
    notices: list[Finding] = field(default_factory=list)
    owner: Json | None = None  # For what a controller made: the top-level workload, which Events go to.


@dataclass(slots=True)
class Judgement:
    subject: Subject
    policy: Policy  # With the overrides that match.
    # Denials first. Their actions are those of `mode: enforce`, whatever the mode is.
    verdicts: list[Verdict] = field(default_factory=list)
    unchecked: list[Unchecked] = field(default_factory=list)
    owner: Json | None = None  # As in Mutation.
    notes: tuple[str, ...] = ()  # For the author, and about no fault of the Pod.
    bypasses: tuple[Bypass, ...] = ()  # Those that match, whether or not they were heeded.

    @property
    def denials(self) -> list[Finding]:
        return [verdict.finding for verdict in self.verdicts if verdict.action == "deny"]

    @property
    def is_denied(self) -> bool:
        return self.policy.mode == "enforce" and bool(self.denials)
