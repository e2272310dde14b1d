"""What the mutating hook is yet to do to a workload's Pods. Validation asks here, and judges the Pod with it."""

from webhook._facts.facts import Facts
from webhook._facts.owners import Owners
from webhook._model.kinds import DAEMON_SET, POD
from webhook._model.knowledge import Unknown
from webhook._model.objects import Json
from webhook._model.request import Operation, Request
from webhook._model.workload import Workload
from webhook._mutations.target import targets_pods
from webhook._mutations.tolerations import needed_tolerations
from webhook._placement.place import Placement
from webhook._policy.schema import Policy


def tolerations_to_come(
    placement: Placement, request: Request, workload: Workload, owners: Owners, facts: Facts, policy: Policy
) -> list[Json] | Unknown | None:
    """On the Pods, or in the workload once the mode is enforce."""
    is_enforcing, is_audit = policy.mode == "enforce", request.operation is Operation.AUDIT
    if workload.kind is not POD and (targets_pods(owners, policy) or owners.is_broken or not workload.is_built_in):
        are_to_come = workload.kind is not DAEMON_SET and (is_enforcing or not is_audit)
    else:
        are_to_come = not (is_enforcing or is_audit or workload.controller)
    return needed_tolerations(placement, facts, policy) if are_to_come else None
