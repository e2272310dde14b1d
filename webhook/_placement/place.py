"""From a workload to where its Pods can go."""

from dataclasses import dataclass, replace

from webhook._facts.facts import Facts
from webhook._facts.node_index import NodeIndex, NodeSet
from webhook._facts.nodes import Origin, Trait
from webhook._model.knowledge import Unknown
from webhook._model.objects import Json
from webhook._model.workload import Workload
from webhook._placement.capacity import read_capacity
from webhook._placement.demand import Demand, read_demand, uses_default_scheduler
from webhook._placement.filters import Misfit, eligible_nodes, find_misfit
from webhook._policy.schema import Policy


@dataclass(slots=True)
class Placement:
    demand: Demand
    index: NodeIndex
    nodes: NodeSet  # With neither these nor a misfit, a pool at zero can take the Pod.
    misfit: Misfit | None


def place(workload: Workload, tolerations: list[Json], facts: Facts, policy: Policy) -> Placement | Unknown | None:
    """None where the default scheduler has no nodes to choose from, or no say."""
    if not uses_default_scheduler(workload):
        return None
    index = facts.cluster.nodes()
    if isinstance(index, Unknown):
        return index
    if index.all == index.with_label(Trait.ORIGIN, Origin.FARGATE):
        return None
    demand = read_demand(workload, facts, tolerations)
    if isinstance(demand, Unknown):
        return demand
    nodes = eligible_nodes(demand, index)
    if nodes and not demand.doubtful:
        return Placement(demand, index, nodes, None)

    capacity = read_capacity(index, facts, policy)
    if isinstance(capacity, Unknown):
        return capacity
    misfit = find_misfit(demand, index, capacity)
    if misfit is None and demand.doubtful:
        misfit = find_misfit(replace(demand, constraints=demand.constraints + demand.doubtful), index, capacity)
        if misfit:
            misfit = replace(misfit, doubt="The namespace's selector applies only where PodNodeSelector is enabled.")
    return Placement(demand, index, nodes, misfit)
