from webhook._checks.framework.case import Case
from webhook._checks.framework.definition import Found, check
from webhook._checks.placement import unschedulable
from webhook._facts.node_index import NodeIndex
from webhook._model.findings import CheckId, Unchecked
from webhook._model.objects import Path
from webhook._placement.filters import Misfit
from webhook._placement.place import Placement


@check(
    CheckId.VOLUME_ZONE_CONFLICT,
    summary="Bound volumes and the spec leave no node.",
    denies_when=f"They contradict each other, or {unschedulable.CLOSED_CAPACITY}.",
    false_alarms="A claim that the same release is about to replace.",
)
def volume_zone_conflict(case: Case) -> Found:
    """A bound volume can be attached only where its node affinity says, usually in one zone or on one node. If the
    Pod's selectors, or its other volumes, want it elsewhere, it stays Pending. Claims that are not bound yet, and a
    StatefulSet's claim templates, follow the Pod and are not judged.
    """
    if isinstance(case.placement, Placement):
        for gap in case.placement.demand.volume_gaps:
            yield Unchecked(CheckId.VOLUME_ZONE_CONFLICT, "its volumes", gap)
        yield from unschedulable.report(
            case,
            CheckId.VOLUME_ZONE_CONFLICT,
            _describe,
            "Use claims whose volumes are on one eligible node or in its zone, or add a node where they are.",
        )


def _describe(misfit: Misfit, index: NodeIndex) -> tuple[Path, str]:
    assert misfit.constraint
    fact = unschedulable.unmet(misfit)
    return misfit.constraint.path, f"{fact[0].upper()}{fact[1:]}."
