"""The rules for what is changed when. docs/mutations.md has them as a table."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from webhook._facts.facts import Facts
from webhook._facts.lineage import Lineage, is_reconciled
from webhook._model.findings import CheckId, Finding
from webhook._model.kinds import CRON_JOB, DAEMON_SET, JOB, POD, REPLICA_SET
from webhook._model.knowledge import Unknown
from webhook._model.objects import Json
from webhook._model.request import Request
from webhook._model.wording import flow
from webhook._model.workload import Workload
from webhook._mutations.digests import Pins, pin_pod, pin_template
from webhook._mutations.draft import Draft
from webhook._mutations.record import EMPTY, RECORD_ANNOTATION, Pin, Record, in_effect, ours_to_change, unpinned
from webhook._mutations.target import pin_wish, targets_pods
from webhook._mutations.tolerations import needed_tolerations
from webhook._mutations.updates import TEMPLATE_HASH, Update, classify
from webhook._placement.demand import own_constraints
from webhook._placement.place import Placement, place
from webhook._policy.rules import may_tolerate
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
    lineage: Lineage
    facts: Facts
    policy: Policy
    is_exempt: bool

    def plan(self) -> Plan:
        workload, old = self.workload, self.old
        if old and workload.kind in (POD, JOB):
            return Plan(_with_parts_of(workload, old))
        if workload.kind is POD and workload.controller:
            return self._plan_owned_pod()
        if workload.controller or (workload.kind is REPLICA_SET and TEMPLATE_HASH in workload.pod_labels):
            return Plan(Draft.of(workload))
        update = classify(self.request, workload, old, self.facts) if old else Update.CHANGE
        if old and update is Update.SAME:
            return self._plan_same_manifest(old)
        if update is Update.UNDO or self.is_exempt:
            return Plan(Draft.of(workload))
        return self._plan_template(refresh=update is Update.RESTART)

    def _plan_same_manifest(self, old: Workload) -> Plan:
        workload, stored = self.workload, in_effect(old)
        held = in_effect(workload).pins
        record = old.pod_annotations.get(RECORD_ANNOTATION)
        plan = Plan(Draft(_images(workload, held, stored.pins), old.tolerations, record))
        wish = pin_wish(workload.raw)
        if wish is None or wish == pin_wish(old.raw):
            return plan

        def draft(pins: Mapping[str, Pin]) -> Draft:
            if pins == stored.pins:
                return plan.kept
            return Draft(_images(workload, held, pins), old.tolerations, Record(stored.tolerations, pins).encode())

        if not wish:
            plan.kept = draft({})
        elif not self.is_exempt and not targets_pods(self.lineage, self.policy):
            result = pin_template(workload, held, self.facts, refresh=False)
            result.pins |= stored.pins
            plan.wanted = draft(result.pins)
            _report(plan, result, (held, stored.pins))
        return plan

    def _plan_template(self, *, refresh: bool) -> Plan:
        workload, policy = self.workload, self.policy
        ours, earlier = ours_to_change(workload), in_effect(self.old) if self.old else EMPTY
        own = [toleration for toleration in workload.tolerations if toleration not in ours.tolerations]
        plan = Plan(Draft.of(workload))
        if workload.kind is not POD and targets_pods(self.lineage, policy):
            if self.old and RECORD_ANNOTATION in self.old.pod_annotations:  # Left from before it was adopted.
                plan.wanted = Draft(_images(workload, ours.pins, {}), own, None)
            return plan

        tolerations = self._tolerations(own, plan)
        if tolerations is None:
            tolerations = self._carried_over(ours, earlier, own)
        # A CronJob is resolved run by run, and whatever reconciles a bare Pod would compare its image.
        by_default = workload.kind is not CRON_JOB and not (
            workload.kind is POD and policy.target != "template" and is_reconciled(workload.raw)
        )
        wish = pin_wish(workload.raw)
        pins = wish if wish is not None else by_default and policy.digests.pin
        result = pin_template(workload, ours.pins, self.facts, refresh=refresh) if pins else Pins()

        kept = [toleration for toleration in workload.tolerations if toleration in own or toleration in tolerations]
        added = [toleration for toleration in tolerations if toleration not in kept]
        record = Record(tuple(tolerations), result.pins).encode()
        plan.wanted = Draft(_images(workload, ours.pins, result.pins), kept + added, record)
        plan.changes += [Change("toleration", flow(new)) for new in added if new not in earlier.tolerations]
        _report(plan, result, (ours.pins, earlier.pins))
        return plan

    def _plan_owned_pod(self) -> Plan:
        pod, lineage, policy = self.workload, self.lineage, self.policy
        ours = in_effect(pod)
        on_pods = targets_pods(lineage, policy)
        wish = next((wish for wish in (pin_wish(pod.raw), pin_wish(lineage.top)) if wish is not None), None)
        if lineage.above:  # An operator may compare images, and an owner that we cannot see may be one.
            add_pins = bool(wish) and on_pods
        else:
            is_cron_run = lineage.top.get("kind") == CRON_JOB.name and not wish
            add_pins = (on_pods or is_cron_run) and (policy.digests.pin if wish is None else wish)
        result = pin_pod(pod, ours.pins, self.facts, add=add_pins and not self.is_exempt)

        def draft(pins: Mapping[str, Pin], added: list[Json]) -> Draft:
            if pins == ours.pins and not added:
                return Draft.of(pod)
            record = Record((*ours.tolerations, *added), pins).encode()
            return Draft(_images(pod, ours.pins, pins), pod.tolerations + added, record)

        plan = Plan(draft({key: pin for key, pin in ours.pins.items() if key not in result.pruned}, []))
        plan.notices += [_pruned(pod, key, pin) for key, pin in result.pruned.items()]
        # A DaemonSet picks nodes from its template, so a toleration on its Pod would gain nothing.
        is_daemon = (pod.controller or {}).get("kind") == DAEMON_SET.name
        may_tolerate_here = on_pods or (lineage.is_broken and policy.target == "auto")
        added = []
        if may_tolerate_here and not is_daemon and not self.is_exempt:
            added = self._tolerations(pod.tolerations, plan) or []
        plan.wanted = draft(result.pins, added)
        plan.changes += [Change("toleration", flow(new)) for new in added]
        _report(plan, result, (ours.pins,))
        return plan

    def _tolerations(self, own: list[Json], plan: Plan) -> list[Json] | None:
        """None where the nodes give no answer."""
        placement = place(self.workload, own, self.facts, self.policy)
        needed = (
            needed_tolerations(placement, self.facts, self.policy) if isinstance(placement, Placement) else placement
        )
        if isinstance(needed, Unknown):
            plan.skipped["work out tolerations"] = needed
            return None
        return needed

    def _carried_over(self, ours: Record, earlier: Record, own: list[Json]) -> list[Json]:
        """A pool that has scaled to zero is out of sight, and the workload needs its tolerations to bring it back."""
        if self.old and list(own_constraints(self.old)) != list(own_constraints(self.workload)):
            return []
        return [
            toleration
            for toleration in (earlier if self.old else ours).tolerations
            if toleration not in own and may_tolerate(self.policy, toleration.get("key") or "")
        ]


def _images(workload: Workload, held: Mapping[str, Pin], wanted: Mapping[str, Pin]) -> dict[str, str]:
    return {
        use.key: unpinned(use.text, held.get(use.key)) + (f"@{wanted[use.key].digest}" if use.key in wanted else "")
        for use in workload.images
        if use.key in held or use.key in wanted
    }


def _with_parts_of(workload: Workload, old: Workload) -> Draft:
    """Put back what an apply dropped from a Pod or Job, whose spec may hardly change."""
    stored = in_effect(old)
    if stored == EMPTY:
        return Draft.of(workload)
    before = {use.key: unpinned(use.text, stored.pins.get(use.key)) for use in old.images}
    images = {
        use.key: f"{use.text}@{pin.digest}"
        for use in workload.images
        if (pin := stored.pins.get(use.key)) and use.text in (pin.image, before[use.key])
    }
    tolerations = workload.tolerations
    if dropped := [toleration for toleration in stored.tolerations if toleration not in tolerations]:
        tolerations = tolerations + dropped
        if len(tolerations) == len(old.tolerations) and all(entry in tolerations for entry in old.tolerations):
            tolerations = old.tolerations
    return Draft(images, tolerations, old.pod_annotations[RECORD_ANNOTATION])


def _report(plan: Plan, result: Pins, known: tuple[Mapping[str, Pin], ...]) -> None:
    plan.changes += dict.fromkeys(
        Change("pin", f"{pin.image}@{pin.digest}", key in result.retagged)
        for key, pin in result.pins.items()
        if all(pins.get(key) != pin for pins in known)
    )
    plan.skipped |= {f"pin {image}": why for image, why in result.unresolved.items()}


def _pruned(pod: Workload, key: str, pin: Pin) -> Finding:
    return Finding(
        CheckId.IMAGE_NOT_FOUND,
        next(use.path for use in pod.images if use.key == key),
        f"The registry has pruned {pin.digest}, which {pin.image} was pinned to, so new Pods fall back to the tag.",
        "Restart the workload to pin the tag's current digest.",
        subject=f"{pin.image}@{pin.digest}",
        advisory=True,
    )
