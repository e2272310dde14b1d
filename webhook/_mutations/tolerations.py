"""The tolerations that get a Pod onto the nodes that it asks for."""

from webhook._facts.facts import Facts
from webhook._facts.nodes import Taint, Trait
from webhook._model.knowledge import Unknown
from webhook._model.objects import Json
from webhook._placement.capacity import read_capacity
from webhook._placement.filters import (
    eligible_nodes,
    eligible_pools,
    nodes_but_for_taints,
    past_startup,
    pools_but_for_taints,
    selected_nodes,
    singles_out,
    telling_constraints,
    tolerated_nodes,
)
from webhook._placement.place import Placement
from webhook._placement.taints import by_untolerated, fewest_first, toleration_for, untolerated
from webhook._policy.rules import may_tolerate
from webhook._policy.schema import Policy


def needed_tolerations(placement: Placement, facts: Facts, policy: Policy) -> list[Json] | Unknown | None:
    """An empty list when the Pod fits as it is; None when no allowed toleration would make it fit."""
    if placement.nodes:
        return []
    index = placement.index
    capacity = read_capacity(index, facts, policy)
    if isinstance(capacity, Unknown):
        return capacity
    demand = past_startup(placement.demand, capacity)
    if eligible_nodes(demand, index) or eligible_pools(demand, capacity, surely=True):
        return []

    own = [constraint for constraint in demand.constraints if constraint.is_own]
    selects_only_tainted = bool(own) and not selected_nodes(own, index) & tolerated_nodes(demand, index)

    def is_asked_for(taint: Taint) -> bool:
        if taint.key in demand.requests or telling_constraints(demand, [taint], by_key_only=True):
            return True
        # Devices are dear: a zone that happens to have only GPU nodes is no request for them.
        if taint.key.endswith("/gpu") or index.advertises(taint.key):
            return singles_out(demand, [taint], index)
        return selects_only_tainted or bool(telling_constraints(demand, [taint]))

    fitting = nodes_but_for_taints(demand, index)
    fitting = fitting & selected_nodes(demand.doubtful, index) or fitting
    groups = by_untolerated(index, demand.tolerations).items()
    at_zero = {untolerated(pool.taints, demand.tolerations) for pool in pools_but_for_taints(demand, capacity)}
    candidates = (
        *(taints for taints, nodes in groups if nodes & fitting & ~index.with_key(Trait.UNSETTLED)),
        *sorted(at_zero, key=fewest_first),
        *(taints for taints, nodes in groups if nodes & fitting),
    )
    for taints in candidates:
        if taints and all(may_tolerate(policy, taint.key) and is_asked_for(taint) for taint in taints):
            return [toleration_for(taint) for taint in taints]
    return None
