"""What the placement checks share: each reports its own misfit, with its part of one joint fix."""

from collections.abc import Callable

from webhook._checks.framework.case import Case
from webhook._checks.framework.definition import Found
from webhook._facts.node_index import NodeIndex
from webhook._model.edits import Edit, Step
from webhook._model.findings import CheckId, Finding
from webhook._model.kinds import DAEMON_SET
from webhook._model.objects import Path
from webhook._model.wording import count, listing
from webhook._placement.constraints import Constraint
from webhook._placement.filters import Hosts, Misfit
from webhook._placement.fixes import smallest_fix
from webhook._placement.place import Placement

PLACEMENT = "placement"  # The subject of every misfit: one can hide another, so they count as one fault.
CLOSED_CAPACITY = "capacity is fixed or every pool is known"
LATER_MUTATORS = "Another webhook that changes Pods, and not their templates, is not seen."
_EDITED_FOR: dict[CheckId, set[str]] = {
    CheckId.NO_MATCHING_NODE: {"nodeName", "nodeSelector", "nodeAffinity", "os"},
    CheckId.VOLUME_ZONE_CONFLICT: set(),
    CheckId.IMPOSSIBLE_SPREAD: {"topologySpreadConstraints", "podAffinity"},
    CheckId.UNTOLERATED_TAINT: {"tolerations"},
    CheckId.REQUEST_TOO_LARGE: {"resources"},
}


def report(
    case: Case, check_id: CheckId, describe: Callable[[Misfit, NodeIndex], tuple[Path, str]], otherwise: str
) -> Found:
    """`otherwise` is the fix where no edit of the workload would do."""
    placement = case.placement
    if not isinstance(placement, Placement):
        return ()
    misfit = next((misfit for misfit in placement.misfits if misfit.check is check_id), None)
    if misfit is None:
        return ()
    path, fact = describe(misfit, placement.index)
    finding = Finding(
        check_id,
        path,
        f"{fact} {misfit.doubt}" if misfit.doubt else fact,
        _part_of_fix(misfit, placement) or otherwise,
        proven=misfit.doubt is None and case.workload.kind is not DAEMON_SET,
        subject=PLACEMENT,
    )
    return (finding if misfit.contradicts else case.if_nodes_are_current(finding),)


def _part_of_fix(misfit: Misfit, placement: Placement) -> tuple[Step, ...]:
    """The first misfit gets every edit that answers none of the others."""
    first, *later = placement.misfits

    def answered_by(step: Step) -> Misfit:
        path = step.path if isinstance(step, Edit) else ()
        return next((other for other in later if _EDITED_FOR[other.check].intersection(path)), first)

    return tuple(step for step in smallest_fix(first, placement.index) if answered_by(step) is misfit)


def hosts(found: Hosts) -> str:
    """3 nodes and pool gpu."""
    nodes = [count(found.nodes.bit_count(), "node")] if found.nodes else []
    return listing([*nodes, *(f"pool {pool.name}" for pool in found.pools)])


def before(misfit: Misfit) -> tuple[Constraint, ...]:
    """The constraints that some host still met."""
    constraints = misfit.demand.constraints
    return constraints[: constraints.index(misfit.constraint)] if misfit.constraint else constraints


def unmet(misfit: Misfit) -> str:
    """The sentence, less its full stop, for a constraint that removed the last host."""
    earlier = listing(map(str, before(misfit)))
    if misfit.contradicts:
        return f"{misfit.constraint} contradicts {earlier}" if earlier else f"{misfit.constraint} can match no node"
    left = hosts(misfit.left)
    if misfit.left.size > 1:
        fact = f"matches none of {'the ' if misfit.left.nodes else ''}{left}"
    else:
        fact = f"does not match {'the only node' if misfit.left.nodes else left}"
    return f"{misfit.constraint} {fact}" + (f" left by {earlier}" if earlier else "")
