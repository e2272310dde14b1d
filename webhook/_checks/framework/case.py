"""What checks are given: a workload, and the analyses that several of them share."""

from dataclasses import replace
from typing import NamedTuple

from webhook._facts.facts import Facts
from webhook._facts.node_index import NodeSet
from webhook._facts.owners import Owners
from webhook._facts.pulls import pulled_name, read_keychain, real_images
from webhook._facts.references import Reference, read_references
from webhook._model.findings import Finding, Unchecked
from webhook._model.image_facts import Build, ContentQuery, Image, ImageQuery
from webhook._model.image_names import ImageName
from webhook._model.kinds import DAEMON_SET, POD
from webhook._model.knowledge import Unknown
from webhook._model.objects import dig
from webhook._model.request import Operation, Request
from webhook._model.workload import ImageUse, Workload
from webhook._mutations.record import in_effect, unpinned
from webhook._mutations.target import targets_pods
from webhook._mutations.tolerations import needed_tolerations
from webhook._placement.capacity import CAPACITY_KINDS, Capacity, read_capacity
from webhook._placement.filters import eligible_nodes, eligible_pools
from webhook._placement.place import Placement, place
from webhook._placement.platforms import NodePlatform, builds_for, platforms_of
from webhook._policy.schema import Policy


class Pull(NamedTuple):
    """An image that a Pod will pull."""

    use: ImageUse
    written: str  # Without our pin.
    query: ImageQuery
    answer: Image | Unknown | None
    pruned_pin: bool = False  # Our digest is gone, so `answer` is for the tag, which new Pods fall back to.

    @property
    def name(self) -> ImageName:
        return self.query.name

    def content_query(self, build: Build) -> ContentQuery:
        return ContentQuery(self.query, build)


class Case:
    def __init__(
        self, request: Request, workload: Workload, old: Workload | None, owners: Owners, facts: Facts, policy: Policy
    ) -> None:
        self.request = request
        self.workload = workload
        self.old = old
        self.owners = owners
        self.facts = facts
        self.policy = policy
        self.placement = self._place()
        self.platforms: dict[NodePlatform, NodeSet] = {}  # Of the nodes that the Pod can land on.
        if isinstance(self.placement, Placement):
            self.platforms = platforms_of(self.placement.nodes, self.placement.index)
        self.images = real_images(workload, facts)
        self.pulls = self._look_up_images()
        self.references: list[Reference] = read_references(workload)

    @property
    def is_audit(self) -> bool:
        return self.request.operation is Operation.AUDIT

    def builds(self, image: Image) -> list[Build]:
        """Those that its nodes would pull; the first, where it is not known what those are."""
        if not self.platforms:
            return list(image.builds[:1])
        emulated = self.policy.platforms.emulated
        return list(
            {b.digest: b for platform in self.platforms for b in builds_for(image, platform, emulated)}.values()
        )

    def capacity_with_no_pool(self) -> Capacity | None:
        """The cluster's capacity, where it is known that no pool could add a node for this Pod."""
        if not isinstance(self.placement, Placement):
            return None
        capacity = read_capacity(self.placement.index, self.facts, self.policy)
        return None if isinstance(capacity, Unknown) or eligible_pools(self.placement.demand, capacity) else capacity

    def if_nodes_are_current(self, finding: Finding) -> Finding | Unchecked:
        """A finding that rests on a node being absent is only as good as the watch that says so."""
        stale = self.facts.staleness(*CAPACITY_KINDS)
        return finding if stale is None else Unchecked(finding.check, finding.subject or "placement", stale)

    def _place(self) -> Placement | Unknown | None:
        workload = self.workload
        is_suspended = workload.spec.get("suspend") or dig(workload.spec, "jobTemplate", "spec", "suspend")
        if is_suspended or workload.pod_spec.get("schedulingGates"):
            return None
        placement = place(workload, workload.tolerations, self.facts, self.policy)
        if not isinstance(placement, Placement) or placement.nodes or not self._tolerations_are_to_come():
            return placement
        needed = needed_tolerations(placement, self.facts, self.policy)
        if isinstance(needed, Unknown):
            return needed
        if not needed:
            return placement
        demand = placement.demand.tolerating(needed)
        return replace(placement, demand=demand, nodes=eligible_nodes(demand, placement.index), misfit=None)

    def _tolerations_are_to_come(self) -> bool:
        """On the Pods, or in the workload once the mode is enforce."""
        workload, is_enforcing = self.workload, self.policy.mode == "enforce"
        if workload.kind is not POD and (targets_pods(self.owners, self.policy) or self.owners.is_broken):
            return workload.kind is not DAEMON_SET and (is_enforcing or not self.is_audit)
        return not (is_enforcing or self.is_audit or workload.controller)

    def _look_up_images(self) -> list[Pull]:
        keychain, pins = read_keychain(self.workload, self.facts), in_effect(self.workload).pins
        pulls = []
        for use in self.images:
            if name := pulled_name(use):
                answer = keychain.look_up(name, self.facts)
                if is_pruned := answer is None and use.key in pins:
                    name = name.at(None)
                    answer = keychain.look_up(name, self.facts)
                pulls.append(Pull(use, unpinned(use.text, pins.get(use.key)), keychain.query(name), answer, is_pruned))
        return pulls
