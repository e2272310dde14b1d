"""What a Pod that waits for a node would have been given, had willrun been there when it was created."""

from typing import NamedTuple

from webhook._engine.scope import SYSTEM_NAMESPACES, is_restore, is_untouchable, read_scope
from webhook._facts.facts import Facts
from webhook._facts.owners import Owners, read_owners
from webhook._model.kinds import POD
from webhook._model.objects import Json
from webhook._model.request import Operation, Request
from webhook._model.workload import Workload
from webhook._mutations import tolerations
from webhook._mutations.protocol import Change, Occasion
from webhook._mutations.record import in_effect
from webhook._mutations.registration import is_sent_to_willrun
from webhook._placement.place import Placement, place
from webhook._policy.schema import Policy

_CONTROLLERS = {
    ("apps/v1", "ReplicaSet"): "replicaset-controller",
    ("apps/v1", "StatefulSet"): "statefulset-controller",
    ("batch/v1", "Job"): "job-controller",
    ("v1", "ReplicationController"): "replication-controller",
}


class Repair(NamedTuple):
    """With no patch, the Pod may still get one when the policy, the nodes or our knowledge change."""

    patch: list[Json]
    changes: list[Change]


def plan_repair(raw: Json, facts: Facts, policy: Policy, own_namespace: str) -> Repair | None:
    """None for a Pod that no toleration will ever be added to, such as one that only waits for room."""
    pod, request = Workload(POD, raw), Request(Operation.CREATE, raw)
    if pod.namespace in (*SYSTEM_NAMESPACES, own_namespace) or is_untouchable(request) or is_restore(request):
        return None
    placement = place(pod.template, pod.template.tolerations, facts, policy)
    if placement is None or (isinstance(placement, Placement) and placement.nodes):
        return None
    owners = read_owners(pod, facts)
    if owners.gap is not None or is_sent_to_willrun(pod.namespace, pod.template.labels, facts) is not True:
        return Repair([], [])
    first, *others = (
        _as_created_by(Request(Operation.CREATE, raw, user={"username": user}), pod, owners, facts, policy)
        for user in _possible_creators(pod, policy)
    )
    return first if all(other == first for other in others) else Repair([], [])


def _as_created_by(request: Request, pod: Workload, owners: Owners, facts: Facts, policy: Policy) -> Repair:
    scope, ours = read_scope(request, pod.namespace, owners.top, facts, policy), in_effect(pod.template)
    if scope.policy.mode != "enforce":
        return Repair([], [])
    proposal = tolerations.for_pod(Occasion(pod, owners, facts, scope.policy, ours, True, scope.is_exempt))
    return Repair(proposal.wanted.recorded(pod.template, ours).patch(pod.template), list(proposal.changes))


def _possible_creators(pod: Workload, policy: Policy) -> list[str]:
    """A Pod does not say who created it, so it may be anyone whom the policy names."""
    owner = pod.controller or {}
    if account := _CONTROLLERS.get((owner.get("apiVersion") or "", owner.get("kind") or "")):
        return [f"system:serviceaccount:kube-system:{account}"]
    return ["", *(user for entry in (*policy.exemptions, *policy.overrides) for user in entry.users)]
