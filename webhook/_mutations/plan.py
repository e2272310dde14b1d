"""Which rule a request falls under, and what is patched. docs/mutations.md has the rules as a table."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from webhook._facts.facts import Facts
from webhook._facts.owners import Owners
from webhook._model.findings import CheckId, Finding
from webhook._model.kinds import JOB, POD, REPLICA_SET
from webhook._model.knowledge import Unknown
from webhook._model.request import Request
from webhook._model.wording import flow
from webhook._model.workload import Workload
from webhook._mutations.desired import Desired, desired_for_owned_pod, desired_for_pin_wish, desired_for_template
from webhook._mutations.draft import Draft
from webhook._mutations.record import RECORD_ANNOTATION, Pin
from webhook._mutations.restoring import as_stored, with_parts_of
from webhook._mutations.target import pin_wish, targets_pods
from webhook._mutations.updates import TEMPLATE_HASH, Update, classify
from webhook._policy.schema import Policy


class Change(NamedTuple):
    type: Literal["toleration", "pin"]
    what: str  # The toleration, or the pinned image.
    retagged: bool = False


@dataclass(slots=True)
class Plan:
    # What is patched in every mode: earlier changes put back, and pins taken out that would do harm.
    kept: Draft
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
        workload, old, facts, policy = self.workload, self.old, self.facts, self.policy
        if workload.kind is POD and workload.controller and not old:
            return self._toward(desired_for_owned_pod(workload, self.owners, facts, policy, is_exempt=self.is_exempt))
        if workload.controller or (workload.kind is REPLICA_SET and TEMPLATE_HASH in workload.template.labels):
            return Plan(Draft.of(workload.template))
        if old and workload.kind in (POD, JOB):
            return Plan(with_parts_of(workload, old))

        on_pods = workload.kind is not POD and targets_pods(self.owners, policy)
        if (on_pods or self.is_exempt) and not (old and RECORD_ANNOTATION in old.template.annotations):
            return Plan(Draft.of(workload.template))
        update = classify(self.request, workload, old, facts) if old else Update.CHANGE
        if update is Update.UNDO:
            return Plan(Draft.of(workload.template))
        if old and update is Update.SAME:
            wish = pin_wish(workload.raw)
            if wish is None or wish == pin_wish(old.raw) or (wish and on_pods):
                return Plan(as_stored(workload, old))
            return self._toward(desired_for_pin_wish(workload, old, facts, wish=wish))
        refresh = update is Update.RESTART
        return self._toward(desired_for_template(workload, old, facts, policy, on_pods=on_pods, refresh=refresh))

    def _toward(self, desired: Desired) -> Plan:
        kept, wanted, found = desired.kept, desired.wanted, desired.found
        plan = Plan(
            desired.draft(kept), notices=[_pruned(self.workload, key, pin) for key, pin in found.pruned.items()]
        )
        if self.is_exempt:
            return plan
        plan.wanted = plan.kept if wanted == kept else desired.draft(wanted)
        plan.changes += (Change("toleration", flow(new)) for new in wanted.tolerations if new not in kept.tolerations)
        plan.changes += dict.fromkeys(
            Change("pin", f"{pin.image}@{pin.digest}", key in found.retagged)
            for key, pin in wanted.pins.items()
            if kept.pins.get(key) != pin
        )
        if desired.nodes_unknown is not None:
            plan.skipped["work out tolerations"] = desired.nodes_unknown
        plan.skipped |= {f"pin {image}": why for image, why in found.unresolved.items()}
        return plan


def _pruned(pod: Workload, key: str, pin: Pin) -> Finding:
    return Finding(
        CheckId.IMAGE_NOT_FOUND,
        next(use.path for use in pod.template.images if use.key == key),
        f"The registry has pruned {pin.digest}, which {pin.image} was pinned to, so new Pods fall back to the tag.",
        "Restart the workload to pin the tag's current digest.",
        subject=f"{pin.image}@{pin.digest}",
        advisory=True,
    )
