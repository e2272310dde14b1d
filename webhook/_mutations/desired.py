"""The tolerations and pins that a template, or a new Pod, should end up with."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from webhook._facts.facts import Facts
from webhook._facts.owners import Owners, is_reconciled
from webhook._model.kinds import CRON_JOB, DAEMON_SET, POD
from webhook._model.knowledge import Unknown
from webhook._model.objects import Json
from webhook._model.workload import Workload
from webhook._mutations.digests import Pins, pin_pod, pin_template
from webhook._mutations.draft import Draft
from webhook._mutations.record import EMPTY, Record, in_effect, ours_to_change
from webhook._mutations.restoring import as_stored
from webhook._mutations.target import pin_wish, targets_pods
from webhook._mutations.tolerations import needed_tolerations
from webhook._placement.demand import own_constraints
from webhook._placement.place import Placement, place
from webhook._policy.rules import may_tolerate
from webhook._policy.schema import Policy


class Desired(NamedTuple):
    draft: Callable[[Record], Draft]  # The object with these changes of ours, and no others.
    kept: Record  # Where nothing new may be added: outside `mode: enforce`, or under an exemption.
    wanted: Record
    found: Pins
    nodes_unknown: Unknown | None = None


def desired_for_template(
    workload: Workload, old: Workload | None, facts: Facts, policy: Policy, *, on_pods: bool, refresh: bool
) -> Desired:
    """For a new template, or one that changes anyway. With `on_pods`, that is the moment to take our changes out."""
    ours = ours_to_change(workload)
    earlier = in_effect(old.template) if old else EMPTY
    own = [toleration for toleration in workload.template.tolerations if toleration not in ours.tolerations]
    had = [
        *ours.tolerations,
        *(toleration for toleration in earlier.tolerations if toleration not in workload.template.tolerations),
    ]
    selects_anew = bool(had and old and list(own_constraints(old.template)) != list(own_constraints(workload.template)))

    needed = [] if on_pods else _needed(workload, own, facts, policy)
    if isinstance(needed, list):
        tolerations = needed
    else:  # A pool that has scaled to zero is out of sight, and the workload needs these to bring it back.
        tolerations = [one for one in had if not selects_anew and may_tolerate(policy, one.get("key") or "")]
    is_pinned = not on_pods and _pins_template(workload, policy)
    found = pin_template(workload, ours.pins, facts, refresh=refresh) if is_pinned else Pins()
    kept = Record(
        tuple(one for one in had if one in tolerations or not selects_anew),
        {key: pin for key, pin in found.pins.items() if pin in (ours.pins.get(key), earlier.pins.get(key))},
    )
    wanted = Record(tuple(tolerations), found.pins)
    return Desired(partial(Draft.changing, workload.template, ours), kept, wanted, found, _if_unknown(needed))


def desired_for_pin_wish(workload: Workload, old: Workload, facts: Facts, *, wish: bool) -> Desired:
    """For an update that changes the object's pin annotation, and leaves the template alone."""
    stored, ours = in_effect(old.template), ours_to_change(workload)
    if wish:
        found = pin_template(workload, ours.pins, facts, refresh=False)
        kept, wanted = stored, replace(stored, pins={**found.pins, **stored.pins})
    else:
        found, users = Pins(), in_effect(workload.template).pins.keys() - ours.pins.keys()
        kept = wanted = replace(stored, pins={key: pin for key, pin in stored.pins.items() if key in users})
    return Desired(partial(as_stored, workload, old), kept, wanted, found)


def desired_for_owned_pod(pod: Workload, owners: Owners, facts: Facts, policy: Policy, *, is_exempt: bool) -> Desired:
    ours, on_pods = in_effect(pod.template), targets_pods(owners, policy)
    found = pin_pod(pod, ours.pins, facts, add=not is_exempt and _pins_pod(pod, owners, policy, on_pods=on_pods))
    # A DaemonSet picks nodes from its template, so a toleration on its Pod would gain nothing.
    is_daemon = (pod.controller or {}).get("kind") == DAEMON_SET.name
    is_tolerated_here = on_pods or (owners.is_broken and policy.target == "auto")
    needed = (
        _needed(pod, pod.template.tolerations, facts, policy)
        if is_tolerated_here and not (is_daemon or is_exempt)
        else []
    )

    kept = replace(ours, pins={key: pin for key, pin in ours.pins.items() if key not in found.pruned})
    added = needed if isinstance(needed, list) else []
    wanted = Record((*ours.tolerations, *added), {**kept.pins, **found.pins})

    def draft(record: Record) -> Draft:
        return Draft.of(pod.template) if record == ours else Draft.changing(pod.template, ours, record)

    return Desired(draft, kept, wanted, found, _if_unknown(needed))


def _pins_template(workload: Workload, policy: Policy) -> bool:
    if (wish := pin_wish(workload.raw)) is not None:
        return wish
    # A CronJob is resolved run by run, and whatever reconciles a bare Pod would compare its image.
    is_compared = workload.kind is POD and policy.target != "template" and is_reconciled(workload.raw)
    return policy.digests.pin and workload.kind is not CRON_JOB and not is_compared


def _pins_pod(pod: Workload, owners: Owners, policy: Policy, *, on_pods: bool) -> bool:
    wish = pin_wish(pod.raw)
    if wish is None:
        wish = pin_wish(owners.top)
    if wish is not None:
        return wish and on_pods
    if owners.above:  # An operator may compare images, and an owner that we cannot see may be one.
        return False
    return policy.digests.pin and (on_pods or owners.top.get("kind") == CRON_JOB.name)


def _needed(workload: Workload, own: list[Json], facts: Facts, policy: Policy) -> list[Json] | Unknown | None:
    placement = place(workload.template, own, facts, policy)
    return needed_tolerations(placement, facts, policy) if isinstance(placement, Placement) else placement


def _if_unknown(answer: object) -> Unknown | None:
    return answer if isinstance(answer, Unknown) else None
