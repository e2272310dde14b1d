"""The joint verdict: is there a node or pool that meets all of a Pod's demand, and if not, what rules them out?"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from webhook._facts.node_index import NodeIndex, NodeSet
from webhook._facts.nodes import Taint, Trait, is_extended
from webhook._model.findings import CheckId
from webhook._placement.capacity import Capacity
from webhook._placement.constraints import Constraint, Requirement, Source, can_all_hold
from webhook._placement.demand import COMPUTE_CLASS, Demand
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
_GKE_POOL = "cloud.google.com/gke-nodepool"
_PROVISIONED_PREFIXES = ("cloud.google.com/", "node.kubernetes.io/instance-type")
_CHECK_FOR = {Source.VOLUME: CheckId.VOLUME_ZONE_CONFLICT, Source.TOPOLOGY: CheckId.IMPOSSIBLE_SPREAD}


@dataclass(frozen=True, slots=True)
class Hosts:
    nodes: NodeSet
    pools: tuple[Pool, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.nodes or self.pools)

    @property
    def size(self) -> int:
        return self.nodes.bit_count() + len(self.pools)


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
    nodes = index.offering(resource, demand.requests[resource]) | demand.dra_nodes.get(resource, 0)
    if demand.skips_scheduler and is_extended(resource):
        nodes |= index.all & ~index.offering(resource, 1)  # The kubelet ignores a resource that it lacks.
    return nodes


def having(demand: Demand, device: str, index: NodeIndex) -> NodeSet:
    return index.offering(device, 1) | demand.dra_nodes.get(device, 0)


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
    extra = tuple(Toleration(taint.key, "Exists", "", taint.effect) for taint in capacity.startup_taints)
    return replace(demand, tolerations=demand.tolerations + extra) if extra else demand


def is_particular(label: str) -> bool:
    return label not in _GENERAL_LABELS and not label.startswith(_GENERAL_PREFIXES)


def telling_constraints(demand: Demand, taints: Iterable[Taint], *, by_key_only: bool = False) -> list[Constraint]:
    """The part of the spec that asks for nodes by a taint's own key, or by a label that is particular to a pool."""
    keys = {taint.key for taint in taints}

    def is_telling(key: str) -> bool:
        return key in keys or (is_particular(key) and not by_key_only)

    found = []
    for constraint in demand.constraints:
        terms = tuple(tuple(wanted for wanted in term if is_telling(wanted.key)) for term in constraint.terms if term)
        if constraint.is_own and all(any(wanted.needs_label for wanted in term) for term in terms):
            found.append(replace(constraint, terms=terms))
    return found


def singles_out(demand: Demand, taints: Iterable[Taint], index: NodeIndex) -> bool:
    """Whether the spec asks for tainted nodes as such. A label that open nodes have too, in any zone, does not."""
    telling = telling_constraints(demand, taints)
    return bool(telling) and not selected_nodes(telling, index) & tolerated_nodes(demand, index)


def find_misfits(demand: Demand, index: NodeIndex, capacity: Capacity) -> list[Misfit]:
    """The first for each check. A filter that would remove the last host is noted and left out, and the rest go on."""
    found: dict[CheckId, Misfit] = {}
    for misfit in _filter(past_startup(demand, capacity), index, capacity):
        found.setdefault(misfit.check, misfit)
    return list(found.values())


def _filter(demand: Demand, index: NodeIndex, capacity: Capacity) -> Iterator[Misfit]:
    unseen = f"Nodes that {capacity.unseen} may add could not be seen." if capacity.unseen else None
    hosts = Hosts(index.all, capacity.pools)
    met: tuple[Constraint, ...] = ()
    asked = demand.constraints
    for constraint in demand.constraints:
        so_far = (*met, constraint)
        left = Hosts(hosts.nodes & constraint.nodes(index), tuple(pool for pool in hosts.pools if pool.admits(so_far)))
        if left:
            hosts, met = left, so_far
            continue
        check = _CHECK_FOR.get(constraint.source, CheckId.NO_MATCHING_NODE)
        if contradiction := _contradiction(demand, hosts):
            yield contradiction
        yield Misfit(check, demand, hosts, unseen, constraint)
        demand = replace(demand, constraints=tuple(one for one in demand.constraints if one is not constraint))

    # A request for a device selects the nodes that have one, so their taints come before their size.
    for resource in filter(is_extended, demand.requests):
        if not demand.skips_scheduler:
            holding = tuple(pool for pool in hosts.pools if pool.holds(resource, 1))
            hosts = Hosts(hosts.nodes & having(demand, resource, index), holding) or hosts

    left = Hosts(
        hosts.nodes & tolerated_nodes(demand, index),
        tuple(pool for pool in hosts.pools if not untolerated(pool.taints, demand.tolerations)),
    )
    if not left:
        groups = {taints for taints, nodes in by_untolerated(index, demand.tolerations).items() if nodes & hosts.nodes}
        groups.update(untolerated(pool.taints, demand.tolerations) for pool in hosts.pools)
        # A constraint that was left out asks for other nodes than these, whose taints nobody can see.
        is_sure = (
            met == asked
            and not _may_get_a_new_pool(demand, capacity)
            and all(_is_asked_for(demand, taints, index) for taints in groups)
        )
        doubt = (None if is_sure else unseen) or _passing_doubt(demand, index)
        yield Misfit(CheckId.UNTOLERATED_TAINT, demand, hosts, doubt, taints=tuple(sorted(groups, key=fewest_first)))
    hosts = left or hosts

    for resource in sorted(demand.requests, key=is_extended):  # Devices last, since their absence proves least.
        holding = tuple(pool for pool in hosts.pools if pool.holds(resource, demand.requests[resource]))
        left = Hosts(hosts.nodes & offering(demand, resource, index), holding)
        if not left:
            doubt = _doubt_about(resource, demand, index, capacity) or unseen or _passing_doubt(demand, index)
            yield Misfit(CheckId.REQUEST_TOO_LARGE, demand, hosts, doubt, resource=resource)
        hosts = left or hosts


def _contradiction(demand: Demand, hosts: Hosts) -> Misfit | None:
    """No node that anything could add would help with this."""
    if can_all_hold(demand.constraints):
        return None
    constraints = demand.constraints
    last = next(one for position, one in enumerate(constraints, 1) if not can_all_hold(constraints[:position]))
    return Misfit(_CHECK_FOR.get(last.source, CheckId.NO_MATCHING_NODE), demand, hosts, None, last, contradicts=True)


def _is_asked_for(demand: Demand, taints: tuple[Taint, ...], index: NodeIndex) -> bool:
    # Managed clouds see to these once the Pod exists: ExtendedResourceToleration, and Fargate's own scheduler.
    lasting = [taint for taint in taints if taint.key not in demand.requests and taint.value != "fargate"]
    return bool(lasting) and singles_out(demand, lasting, index)


def _may_get_a_new_pool(demand: Demand, capacity: Capacity) -> bool:
    """GKE makes one for a ComputeClass, for a kind of machine, and for a label that is both selected and tolerated."""

    def can_be_given(wanted: Requirement) -> bool:
        if not wanted.needs_label or wanted.key.startswith(_PROVISIONED_PREFIXES):
            return wanted.key != _GKE_POOL or not wanted.needs_label
        return any(toleration.key == wanted.key for toleration in demand.tolerations)

    if not capacity.may_provision:
        return capacity.invents_pools
    return (
        capacity.invents_pools
        or any(toleration.key == COMPUTE_CLASS for toleration in demand.tolerations)
        or all(any(all(map(can_be_given, term)) for term in one.terms) for one in telling_constraints(demand, ()))
    )


def _passing_doubt(demand: Demand, index: NodeIndex) -> str | None:
    if demand.lacks_runtime_class and nodes_but_for_taints(demand, index):
        return "Its RuntimeClass does not exist yet, and may bring tolerations."
    starting = (
        selected_nodes(demand.constraints, index) & tolerated_nodes(demand, index) & index.with_key(Trait.UNSETTLED)
    )
    for resource in demand.requests:
        starting &= offering(demand, resource, index) | (~index.offering(resource, 1) if is_extended(resource) else 0)
    return "A node that is not ready may be yet to report its devices." if starting else None


def _doubt_about(resource: str, demand: Demand, index: NodeIndex, capacity: Capacity) -> str | None:
    is_known = index.advertises(resource) or any(resource in pool.allocatable for pool in capacity.pools)
    if is_extended(resource) and not is_known and resource not in demand.dra_nodes:
        return "Its device plugin may be yet to start."
    if resource in demand.resources.pod_requests and index.with_key(Trait.NO_POD_RESOURCES):
        return "Before Kubernetes 1.34, pod-level resources are ignored by default."
    return None
