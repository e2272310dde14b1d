from collections.abc import Iterable, Sequence

from webhook._checks.case import Case
from webhook._checks.check import Results, check
from webhook._facts.facts import Facts
from webhook._facts.queries import List
from webhook._model.findings import CheckId, Finding, Unchecked
from webhook._model.kinds import DEPLOYMENT, DISRUPTION_BUDGET, REPLICA_SET, STATEFUL_SET, WORKLOADS, kind_of
from webhook._model.knowledge import Unknown
from webhook._model.objects import Json, Path, controller_of, dig, labels_of, name_of, selects
from webhook._model.quantity import share_of
from webhook._model.wording import count, listing

_SCALED = (DEPLOYMENT, STATEFUL_SET, REPLICA_SET)
_ID = CheckId.BLOCKING_DISRUPTION_BUDGET


@check(
    _ID,
    summary="A budget allows no eviction even when every Pod is healthy, or two budgets overlap.",
    denies_when="Never.",
    false_alarms="A workload whose replicas an autoscaler will raise, and a budget that is meant to stop drains.",
)
def blocking_disruption_budget(case: Case) -> Results:
    """A drain, and so a node upgrade, waits on such a budget until it times out. Percentages round up, so
    `minAvailable: 75%` of three replicas is three. A Pod that two budgets select cannot be evicted at all.

    It is reported on whichever arrives second, the budget or the workload. `willrun audit --drain` lists the budgets
    that would block a drain now.
    """
    workload = case.workload
    if workload.kind not in _SCALED or workload.raw is not case.lineage.top or workload.replicas < 1:
        return
    budgets = case.facts.ambient(List(DISRUPTION_BUDGET, workload.namespace))
    if isinstance(budgets, Unknown):
        yield Unchecked(_ID, "disruption budgets", budgets)
        return
    matching = [budget for budget in budgets if _covers(budget, workload.raw)]
    if len(matching) > 1:
        yield _overlap(matching, workload.raw, (*workload.template_path, "metadata", "labels"))
    for budget in matching:
        if _arithmetic(budget, workload.replicas):  # Other workloads under the same budget may make up for it.
            stored = _stored_workloads(workload.namespace, case.facts)
            if isinstance(stored, Unknown):
                yield Unchecked(_ID, f"{DISRUPTION_BUDGET.name} {name_of(budget)}", stored)
                continue
            others = (
                other for other in stored if (other["kind"], name_of(other)) != (workload.kind.name, workload.name)
            )
            yield from _blocking(budget, [workload.raw, *others], ("spec", "replicas"))


def judge_budget(budget: Json, namespace: str, facts: Facts) -> Results:
    """The same check, for when the budget arrives second."""
    stored, budgets = _stored_workloads(namespace, facts), facts.ambient(List(DISRUPTION_BUDGET, namespace))
    if isinstance(stored, Unknown):
        yield Unchecked(_ID, "the workloads that it selects", stored)
        return
    field = "minAvailable" if dig(budget, "spec", "maxUnavailable") is None else "maxUnavailable"
    yield from _blocking(budget, stored, ("spec", field))
    others = [other for other in (() if isinstance(budgets, Unknown) else budgets) if name_of(other) != name_of(budget)]
    for workload in stored:
        if _covers(budget, workload) and (rivals := [other for other in others if _covers(other, workload)]):
            yield _overlap([budget, *rivals], workload, ("spec", "selector"))


def _blocking(budget: Json, workloads: Iterable[Json], path: Path) -> Results:
    covered = [workload for workload in workloads if _covers(budget, workload)]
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
        subject=names,
    )


def _covers(budget: Json, workload: Json) -> bool:
    labels = labels_of(dig(workload, "spec", "template") or {})
    return selects(dig(budget, "spec", "selector"), labels) and _replicas(workload) > 0


def _replicas(workload: Json) -> int:
    replicas: int | None = dig(workload, "spec", "replicas")
    return 1 if replicas is None else replicas


def _stored_workloads(namespace: str, facts: Facts) -> list[Json] | Unknown:
    lists = [facts.ambient(List(kind, namespace), fresh=facts.strict) for kind in _SCALED]
    workloads: list[Json] = []
    for found in lists:
        if isinstance(found, Unknown):
            return found
        workloads += (workload for workload in found if not _is_part_of_another(workload))
    return workloads


def _is_part_of_another(workload: Json) -> bool:
    owner = controller_of(workload)
    return owner is not None and kind_of(owner.get("apiVersion"), owner.get("kind")) in WORKLOADS
