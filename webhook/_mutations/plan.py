"""Which rule a request falls under, and what is patched. docs/mutations.md has the rules as a table."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from webhook._facts.facts import Facts
from webhook._facts.owners import Owners
from webhook._model.findings import Finding
from webhook._model.kinds import JOB, POD, REPLICA_SET
from webhook._model.knowledge import Unknown
from webhook._model.request import Request
from webhook._model.workload import Workload
from webhook._mutations import digests, steering, tolerations
from webhook._mutations.draft import Draft, annotating
from webhook._mutations.protocol import Change as Change
from webhook._mutations.protocol import Mutator, Occasion, Proposal
from webhook._mutations.record import EMPTY, RECORD_ANNOTATION, Record, in_effect, ours_to_change
from webhook._mutations.target import pin_wish, targets_pods
from webhook._mutations.updates import TEMPLATE_HASH, Update, classify
from webhook._policy.schema import Policy

# Steering comes last, since it depends on the nodes that the Pod tolerates and on the build that it is pinned to.
_MUTATORS: tuple[Mutator, ...] = (tolerations, digests, steering)


@dataclass(slots=True)
class Plan:
    # What is patched in every mode: earlier changes put back, and pins taken out that would do harm.
    kept: Draft = field(default_factory=Draft)
    # What `mode: enforce` patches instead.
    wanted: Draft | None = None
    changes: list[Change] = field(default_factory=list)
    skipped: dict[str, Unknown] = field(default_factory=dict)  # By what was left undone.
    notices: list[Finding] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Planner:
    request: Request
    workload: Workload
    old: Workload | None
    owners: Owners
    facts: Facts
    policy: Policy
    is_exempt: bool

    def plan(self) -> Plan:
        workload, old = self.workload, self.old
        if workload.kind is POD and workload.controller and not old:
            ours = in_effect(workload.template)
            return self._merge(self._propose(ours, on_pods=targets_pods(self.owners, self.policy)), ours)
        if workload.controller or (workload.kind is REPLICA_SET and TEMPLATE_HASH in workload.template.labels):
            return Plan()
        if old and workload.kind in (POD, JOB):
            return Plan(_put_back(workload, old, with_record=in_effect(old.template) != EMPTY))

        on_pods = workload.kind is not POD and targets_pods(self.owners, self.policy)
        if (on_pods or self.is_exempt) and not (old and RECORD_ANNOTATION in old.template.annotations):
            return Plan()
        update = classify(self.request, workload, old, self.facts) if old else Update.CHANGE
        if update is Update.AS_SENT:
            return Plan()
        if old and update is Update.SAME:
            stored, wish = _put_back(workload, old, with_record=True), pin_wish(workload.raw)
            if wish is None or wish == pin_wish(old.raw) or (wish and on_pods):
                return Plan(stored)
            repinning = digests.follow_wish(workload, old, self.facts, self.policy, wish=wish)
            return self._merge([Proposal(stored, stored), repinning], in_effect(old.template))
        proposals = self._propose(ours_to_change(workload), on_pods=on_pods, is_restart=update is Update.RESTART)
        return self._merge(proposals, None)

    def _propose(self, ours: Record, *, on_pods: bool, is_restart: bool = False) -> list[Proposal]:
        occasion = Occasion(
            self.workload, self.owners, self.facts, self.policy, ours, on_pods, self.is_exempt, self.old, is_restart
        )
        proposals, so_far = [], Draft()
        for mutator in _MUTATORS:
            proposals.append(mutator.propose(occasion, so_far))
            so_far |= proposals[-1].wanted
        return proposals

    def _merge(self, proposals: Sequence[Proposal], recorded: Record | None) -> Plan:
        plan, wanted = Plan(), Draft()
        for proposal in proposals:
            plan.kept |= proposal.kept
            plan.notices += proposal.notices
            if not self.is_exempt:
                wanted |= proposal.wanted
                plan.changes += proposal.changes
                plan.skipped |= proposal.skipped
        plan.kept = plan.kept.recorded(self.workload.template, recorded)
        plan.wanted = None if self.is_exempt else wanted.recorded(self.workload.template, recorded)
        return plan


def _put_back(new: Workload, old: Workload, *, with_record: bool) -> Draft:
    draft = Draft()
    if new.template.raw == old.template.raw:
        return draft
    for mutator in _MUTATORS:
        draft |= mutator.put_back(new, old)
    record = annotating(new.template, RECORD_ANNOTATION, old.template.annotations.get(RECORD_ANNOTATION))
    return draft | record if with_record else draft
