"""From a workload to where its Pods can go."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from webhook._facts.facts import Facts
from webhook._facts.node_index import NodeIndex, NodeSet
from webhook._facts.nodes import Origin, Trait
from webhook._model.knowledge import Unknown
from webhook._model.objects import Json
from webhook._model.pod_template import PodTemplate
from webhook._placement.add_ons import doubted
from webhook._placement.capacity import read_capacity
from webhook._placement.demand import Demand, read_demand, uses_default_scheduler
from webhook._placement.filters import Misfit, eligible_nodes, find_misfits
from webhook._policy.schema import Policy


@dataclass(slots=True)
class Placement:
    demand: Demand
    index: NodeIndex
    nodes: NodeSet  # With neither these nor a misfit, a pool at zero can take the Pod.
    misfits: list[Misfit]
    added: Sequence[Json] = ()  # The tolerations that willrun is yet to add, which are counted above.


def place(template: PodTemplate, tolerations: list[Json], facts: Facts, policy: Policy) -> Placement | Unknown | None:
    """None where the default scheduler has no nodes to choose from, or no say."""
    if not uses_default_scheduler(template):
        return None
    index = facts.cluster.nodes()
    if isinstance(index, Unknown):
        return index
    if index.all == index.with_label(Trait.ORIGIN, Origin.FARGATE):
        return None
    demand = read_demand(template, facts, tolerations)
    if isinstance(demand, Unknown):
        return demand
    nodes = eligible_nodes(demand, index)
    if nodes and not demand.doubtful:
        return Placement(demand, index, nodes, [])

    capacity = read_capacity(index, facts, policy)
    if isinstance(capacity, Unknown):
        return capacity
    misfits = doubted(find_misfits(demand, index, capacity), demand, index, capacity, facts)
    if not misfits and demand.doubtful:
        narrowed = replace(demand, constraints=demand.constraints + demand.doubtful)
        doubt = "The namespace's selector applies only where PodNodeSelector is enabled."
        misfits = [replace(misfit, doubt=doubt) for misfit in find_misfits(narrowed, index, capacity)]
    return Placement(demand, index, nodes, misfits)
