"""The joint verdict: is there a node or pool that meets all of a Pod's demand, and if not, what removed the last?"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from webhook._facts.node_index import NodeIndex, NodeSet
from webhook._facts.nodes import Taint, Trait, is_extended
from webhook._model.findings import CheckId
from webhook._placement.capacity import Capacity
from webhook._placement.constraints import Constraint, Source, can_all_hold
from webhook._placement.demand import Demand
from webhook._placement.pools import Pool
from webhook._placement.taints import Toleration, by_untolerated, fewest_first, untolerated

# Many pools share a value of these labels, so selecting by them says nothing about one tainted pool.
_GENERAL_LABELS = frozenset(
    {
        "kubernetes.io/os",
        "kubernetes.io/arch",
        "beta.kubernetes.io/os",
        "beta.kubernetes.io/arch",
        "node.kubernetes.io/windows-build",
        "node.kubernetes.io/lifecycle",
        "karpenter.sh/capacity-type",
        "eks.amazonaws.com/capacityType",
        "cloud.google.com/gke-spot",
        "cloud.google.com/gke-preemptible",
        "cloud.google.com/gke-provisioning",
        "kubernetes.azure.com/scalesetpriority",
    }
)
_GENERAL_PREFIXES = ("topology.", "failure-domain.")
_CHECK_FOR = {Source.VOLUME: CheckId.VOLUME_ZONE_CONFLICT, Source.TOPOLOGY: CheckId.IMPOSSIBLE_SPREAD}


@dataclass(frozen=True, slots=True)
class Hosts:
    nodes: NodeSet
    pools: tuple[Pool, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.nodes or self.pools)


@dataclass(frozen=True, slots=True)
class Misfit:
    check: CheckId
    demand: Demand
    left: Hosts  # What was still eligible before the step that removed the last host.
    doubt: str | None  # Why the Pod might be placed all the same, as a sentence; None for proof.
    constraint: Constraint | None = None
    contradicts: bool = False
    resource: str = ""
    taints: tuple[tuple[Taint, ...], ...] = ()  # What keeps the Pod off each group of hosts; fewest first.


def selected_nodes(constraints: Iterable[Constraint], index: NodeIndex) -> NodeSet:
    nodes = index.all
    for constraint in constraints:
        nodes &= constraint.nodes(index)
    return nodes


def tolerated_nodes(demand: Demand, index: NodeIndex) -> NodeSet:
    return by_untolerated(index, demand.tolerations).get((), 0)


def offering(demand: Demand, resource: str, index: NodeIndex) -> NodeSet:
    nodes = index.offering(resource, demand.requests[resource])
    if demand.skips_scheduler and is_extended(resource):
        nodes |= index.all & ~index.offering(resource, 1)  # The kubelet ignores a resource that it lacks.
    return nodes


def nodes_but_for_taints(demand: Demand, index: NodeIndex) -> NodeSet:
    nodes = selected_nodes(demand.constraints, index)
    for resource in demand.requests:
        nodes &= offering(demand, resource, index)
    return nodes


def eligible_nodes(demand: Demand, index: NodeIndex) -> NodeSet:
    return nodes_but_for_taints(demand, index) & tolerated_nodes(demand, index)


def pools_but_for_taints(demand: Demand, capacity: Capacity, *, surely: bool = False) -> list[Pool]:
    return [
        pool
        for pool in capacity.pools
        if all(pool.holds(*request, surely=surely) for request in demand.requests.items())
        and pool.admits(demand.constraints, surely=surely)
    ]


def eligible_pools(demand: Demand, capacity: Capacity, *, surely: bool = False) -> list[Pool]:
    pools = pools_but_for_taints(demand, capacity, surely=surely)
    return [pool for pool in pools if not untolerated(pool.taints, demand.tolerations)]


def past_startup(demand: Demand, capacity: Capacity) -> Demand:
    """A pool's start-up taints pass by themselves, which is as good as tolerating them."""
    taints = [taint for pool in capacity.pools for taint in pool.startup_taints]
    extra = tuple(Toleration(taint.key, "Equal", taint.value, taint.effect) for taint in taints)
    return replace(demand, tolerations=demand.tolerations + extra) if extra else demand


def singles_out(demand: Demand, taints: Iterable[Taint], *, by_key_only: bool = False) -> bool:
    """Whether the spec asks for nodes by a taint's own key, or by a label that is particular to a pool."""
    keys = {taint.key for taint in taints}

    def is_telling(key: str) -> bool:
        return key in keys or not (by_key_only or key in _GENERAL_LABELS or key.startswith(_GENERAL_PREFIXES))

    return any(
        all(any(wanted.needs_label and is_telling(wanted.key) for wanted in term) for term in constraint.terms if term)
        for constraint in demand.constraints
        if constraint.is_own
    )


def find_misfit(demand: Demand, index: NodeIndex, capacity: Capacity) -> Misfit | None:
    demand = past_startup(demand, capacity)
    doubt = f"Nodes that {capacity.unseen} may add could not be seen." if capacity.unseen else None
    hosts = Hosts(index.all, capacity.pools)

    for position, constraint in enumerate(demand.constraints, 1):
        so_far = demand.constraints[:position]
        left = Hosts(hosts.nodes & constraint.nodes(index), tuple(pool for pool in hosts.pools if pool.admits(so_far)))
        if not left:
            check = _CHECK_FOR.get(constraint.source, CheckId.NO_MATCHING_NODE)
            is_possible = can_all_hold(demand.constraints)
            return Misfit(check, demand, hosts, doubt if is_possible else None, constraint, not can_all_hold(so_far))
        hosts = left

    # A request for a device selects the nodes that have one, so their taints come before their size.
    for resource in filter(is_extended, demand.requests):
        if not demand.skips_scheduler:
            having = tuple(pool for pool in hosts.pools if pool.holds(resource, 1))
            hosts = Hosts(hosts.nodes & index.offering(resource, 1), having) or hosts

    left = Hosts(
        hosts.nodes & tolerated_nodes(demand, index),
        tuple(pool for pool in hosts.pools if not untolerated(pool.taints, demand.tolerations)),
    )
    if not left:
        groups = {taints for taints, nodes in by_untolerated(index, demand.tolerations).items() if nodes & hosts.nodes}
        groups.update(untolerated(pool.taints, demand.tolerations) for pool in hosts.pools)
        if doubt and not capacity.invents_pools and all(_is_asked_for(demand, taints) for taints in groups):
            doubt = None
        return Misfit(CheckId.UNTOLERATED_TAINT, demand, hosts, doubt, taints=tuple(sorted(groups, key=fewest_first)))
    hosts = left

    for resource, amount in demand.requests.items():
        holding = tuple(pool for pool in hosts.pools if pool.holds(resource, amount))
        left = Hosts(hosts.nodes & offering(demand, resource, index), holding)
        if not left:
            doubt = _doubt_about(resource, demand, hosts, index, capacity) or doubt
            return Misfit(CheckId.REQUEST_TOO_LARGE, demand, hosts, doubt, resource=resource)
        hosts = left
    return None


def _is_asked_for(demand: Demand, taints: tuple[Taint, ...]) -> bool:
    # Managed clouds see to these once the Pod exists: ExtendedResourceToleration, and Fargate's own scheduler.
    lasting = [taint for taint in taints if taint.key not in demand.requests and taint.value != "fargate"]
    return bool(lasting) and singles_out(demand, taints)


def _doubt_about(resource: str, demand: Demand, hosts: Hosts, index: NodeIndex, capacity: Capacity) -> str | None:
    if is_extended(resource):
        if not index.advertises(resource) and not any(resource in pool.allocatable for pool in capacity.pools):
            return "Its device plugin may be yet to start."
        if hosts.nodes & index.with_key(Trait.UNSETTLED) & ~index.offering(resource, 1):
            return "A node that is not ready may be yet to report it."
    if resource in demand.resources.pod_requests and index.with_key(Trait.NO_POD_RESOURCES):
        return "Before Kubernetes 1.34, pod-level resources are ignored by default."
    return None
