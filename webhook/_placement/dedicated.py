"""The nodes and pools that a fix may send a Pod to: open ones, and the tainted ones that its spec asks for."""

from collections.abc import Iterator

from webhook._facts.node_index import NodeIndex
from webhook._facts.nodes import Taint, is_extended
from webhook._model.wording import nearest
from webhook._placement.constraints import Constraint, Requirement, Source
from webhook._placement.demand import Demand
from webhook._placement.filters import Hosts, having, is_particular, tolerated_nodes
from webhook._placement.pools import Pool
from webhook._placement.slips import near_label
from webhook._placement.taints import untolerated


def suitable_hosts(demand: Demand, index: NodeIndex, pools: tuple[Pool, ...]) -> Hosts:
    wishes = list(_wishes(demand, index, pools))
    open_nodes = tolerated_nodes(demand, index)
    # A label that open nodes have too, or had until a drain, is no request for the tainted ones.
    drained = [node for node in index.departed if not untolerated(node.taints, demand.tolerations)]
    pointed = [
        wish
        for wish in wishes
        if is_particular(wish.key)
        and not wish.nodes(index) & open_nodes
        and not any(wish.holds(node.labels.get(wish.key)) for node in drained)
    ]
    devices = [name for name in demand.requests if is_extended(name) or name in demand.dra_nodes]

    nodes = open_nodes
    for wish in pointed:
        nodes |= wish.nodes(index)
    for name in devices:
        nodes |= having(demand, name, index)
    for taints, group in index.by_taints.items():
        if _names_one_of(taints, wishes, demand):
            nodes |= group

    def suits(pool: Pool) -> bool:
        return (
            not untolerated(pool.taints, demand.tolerations)
            or _names_one_of(pool.taints, wishes, demand)
            or any(name in pool.allocatable for name in devices)
            or any(pool.admits([Constraint(Source.SELECTOR, (), ((wish,),))], surely=True) for wish in pointed)
        )

    return Hosts(nodes, tuple(filter(suits, pools)))


def _wishes(demand: Demand, index: NodeIndex, pools: tuple[Pool, ...]) -> Iterator[Requirement]:
    """Each label that the Pod needs, with a slip read as the label that was meant."""
    for constraint in (*demand.constraints, *demand.doubtful):
        if constraint.source is Source.TOPOLOGY:
            continue
        for wish in (wish for term in constraint.terms for wish in term if wish.needs_label):
            yield wish
            if wish.nodes(index) or any(wish.holds(node.labels.get(wish.key)) for node in index.departed):
                continue
            at_zero = [value for pool in pools for value in pool.values(wish.key)]
            if near := near_label(wish, index.all, index):
                yield Requirement(near[0], wish.operator, (near[1],))
            elif wish.values and (value := nearest(wish.values[0], at_zero)):
                yield Requirement(wish.key, "In", (value,))


def _names_one_of(taints: tuple[Taint, ...], wishes: list[Requirement], demand: Demand) -> bool:
    """By a toleration that falls short, a request, or a label such as kubernetes.io/os=windows for os=windows."""
    keys = {*demand.requests, *(one.key for one in demand.tolerations)}
    return any(
        taint.key in keys
        or any(wish.holds(taint.value) if wish.key == taint.key else _echoes(wish, taint) for wish in wishes)
        for taint in taints
    )


def _echoes(wish: Requirement, taint: Taint) -> bool:
    return taint.value not in ("", "true") and taint.value in wish.values
