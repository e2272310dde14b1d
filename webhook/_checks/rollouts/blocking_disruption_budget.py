from collections.abc import Sequence

from webhook._checks.framework.case import Case
from webhook._checks.framework.definition import Found, check
from webhook._facts.facts import Facts
from webhook._facts.queries import List
from webhook._facts.selections import budgets_over, workloads_under
from webhook._model.findings import CheckId, Finding, Unchecked
from webhook._model.kinds import DEPLOYMENT, DISRUPTION_BUDGET, REPLICA_SET, STATEFUL_SET, WORKLOADS, kind_of
from webhook._model.knowledge import Unknown
from webhook._model.objects import Json, Path, controller_of, dig, name_of
from webhook._model.quantity import share_of
from webhook._model.wording import count, listing

_SCALED = (DEPLOYMENT, STATEFUL_SET, REPLICA_SET)
_ID = CheckId.BLOCKING_DISRUPTION_BUDGET


@check(
    _ID,
    kinds=(*_SCALED, DISRUPTION_BUDGET),
    summary="A budget allows no eviction even when every Pod is healthy, or two budgets overlap.",
    denies_when="Never.",
    false_alarms="A workload whose replicas an autoscaler will raise, and a budget that is meant to stop drains.",
)
def blocking_disruption_budget(case: Case) -> Found:
    """A drain, and so a node upgrade, waits on such a budget until it times out. Percentages round up, so
    `minAvailable: 75%` of three replicas is three. A Pod that two budgets select cannot be evicted at all.

    It is reported on whichever arrives second, the budget or the workload. `willrun audit --drain` lists the budgets
    that would block a drain now.
    """
    workload = case.workload
    if workload.kind is DISRUPTION_BUDGET:
        yield from _judge_budget(workload.raw, workload.namespace, case.facts)
        return
    if case.request.object is not case.owners.top or case.template.replicas < 1:
        return
    budgets = case.facts.ambient(List(DISRUPTION_BUDGET, workload.namespace))
    if isinstance(budgets, Unknown):
        yield Unchecked(_ID, "disruption budgets", budgets)
        return
    matching = budgets_over(workload.raw, budgets)
    if len(matching) > 1:
        yield _overlap(matching, workload.raw, (*case.template.path, "metadata", "labels"))
    for budget in matching:
        if _arithmetic(budget, case.template.replicas):  # Other workloads under the same budget may make up for it.
            stored = _stored_workloads(budget, workload.namespace, case.facts)
            if isinstance(stored, Unknown):
                yield Unchecked(_ID, f"{DISRUPTION_BUDGET.name} {name_of(budget)}", stored)
                continue
            itself = (workload.kind.name, workload.name)
            others = (other for other in stored if (other["kind"], name_of(other)) != itself)
            yield from _blocking(budget, [workload.raw, *others], ("spec", "replicas"))


def _judge_budget(budget: Json, namespace: str, facts: Facts) -> Found:
    """For when the budget arrives second."""
    covered, budgets = _stored_workloads(budget, namespace, facts), facts.ambient(List(DISRUPTION_BUDGET, namespace))
    if isinstance(covered, Unknown):
        yield Unchecked(_ID, "the workloads that it selects", covered)
        return
    field = "minAvailable" if dig(budget, "spec", "maxUnavailable") is None else "maxUnavailable"
    yield from _blocking(budget, covered, ("spec", field))
    if isinstance(budgets, Unknown):
        yield Unchecked(_ID, "other disruption budgets", budgets)
        return
    for workload in covered:
        if rivals := [other for other in budgets_over(workload, budgets) if name_of(other) != name_of(budget)]:
            yield _overlap([budget, *rivals], workload, ("spec", "selector"))


def _blocking(budget: Json, covered: Sequence[Json], path: Path) -> Found:
    pods = sum(map(_replicas, covered))
    if pods and (arithmetic := _arithmetic(budget, pods)):
        owners = listing(f"{workload.get('kind')} {name_of(workload)}" for workload in covered)
        yield Finding(
            _ID,
            path,
            f"{DISRUPTION_BUDGET.name} {name_of(budget)} will block every drain: {owners} "
            f"{'has' if len(covered) == 1 else 'have'} {count(pods, 'replica')}, and {arithmetic}.",
            "Give the budget maxUnavailable: 1 instead"
            + (", or run more replicas." if dig(budget, "spec", "maxUnavailable") is None else "."),
            subject=name_of(budget),
        )


def _arithmetic(budget: Json, pods: int) -> str | None:
    """Why none of `pods` healthy Pods may be evicted, if so."""
    most, least = dig(budget, "spec", "maxUnavailable"), dig(budget, "spec", "minAvailable")
    if most is not None:
        return f"maxUnavailable {most} allows 0 evictions" if share_of(most, pods) == 0 else None
    needed = share_of(least, pods)
    if needed is None or needed < pods:
        return None
    rounding = f" rounds up to {needed}, which" if isinstance(least, str) else ""
    return f"minAvailable {least}{rounding} allows 0 evictions"


def _overlap(budgets: Sequence[Json], workload: Json, path: Path) -> Finding:
    names = listing(sorted(map(name_of, budgets)))
    return Finding(
        _ID,
        path,
        f"The Pods of {workload.get('kind')} {name_of(workload)} are under {len(budgets)} disruption budgets, "
        f"{names}, and a Pod under more than one cannot be evicted.",
        "Delete all but one, or narrow their selectors.",
        subject=f"the overlap on {name_of(workload)}",
    )


def _replicas(workload: Json) -> int:
    replicas: int | None = dig(workload, "spec", "replicas")
    return 1 if replicas is None else replicas


def _stored_workloads(budget: Json, namespace: str, facts: Facts) -> list[Json] | Unknown:
    lists = [facts.ambient(List(kind, namespace), fresh=facts.strict) for kind in _SCALED]
    workloads: list[Json] = []
    for found in lists:
        if isinstance(found, Unknown):
            return found
        covered = workloads_under(budget, found)
        workloads += (workload for workload in covered if _replicas(workload) > 0 and not _is_part_of_another(workload))
    return workloads


def _is_part_of_another(workload: Json) -> bool:
    owner = controller_of(workload)
    return owner is not None and kind_of(owner.get("apiVersion"), owner.get("kind")) in WORKLOADS
