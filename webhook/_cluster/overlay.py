"""A cluster as it will be: with the input applied, or with some nodes drained."""

from collections.abc import Collection
from concurrent.futures import Future
from typing import Any

from webhook._cluster.snapshot_source import Snapshot
from webhook._facts.node_index import NodeIndex
from webhook._facts.queries import ClusterSource, Get, List, Listing, Query
from webhook._model import kinds
from webhook._model.image_names import ImageName
from webhook._model.knowledge import Cause, Unknown
from webhook._model.objects import Json, name_of, namespace_of

# Others add to these what a manifest leaves out, such as a claim's volume, and applying it again keeps that.
_MERGED_KINDS = (kinds.CLAIM, kinds.VOLUME, kinds.NAMESPACE, kinds.SERVICE_ACCOUNT)


class Applied:
    """A ClusterSource. The input adds to what is known; it never proves that something is absent."""

    def __init__(self, cluster: ClusterSource, applied: Snapshot) -> None:
        self._cluster = cluster
        self._applied = applied
        self._nodes = _joined(cluster.nodes(), applied.nodes())
        # By query, the cluster's answer and ours. Checks remember by a list's identity.
        self._lists: dict[List, tuple[object, Any]] = {}

    def nodes(self) -> NodeIndex | Unknown:
        return self._nodes

    def some_node_lists(self, image: ImageName) -> bool:
        return self._cluster.some_node_lists(image) or self._applied.some_node_lists(image)

    def recall(self, query: Query) -> tuple[Any] | None:
        stored = self._cluster.recall(query)
        return stored and (self._combine(query, stored[0]),)

    def ask(self, query: Query, deadline: float) -> Future[Any]:
        combined: Future[Any] = Future()
        asked = self._cluster.ask(query, deadline)
        asked.add_done_callback(lambda _: combined.set_result(self._combine(query, asked.result())))
        return combined

    def _combine(self, query: Query, stored: Any) -> Any:
        if not isinstance(query, Get | List) or not self._applied.knows(query.kind):
            return stored
        if isinstance(query, Get):
            (applied,) = self._applied.recall(query)
            return _applied_over(stored, applied, query.kind) if applied else stored
        known = self._lists.get(query)
        if known is None or known[0] is not stored:
            known = self._lists[query] = (stored, self._combine_lists(query, stored))
        return known[1]

    def _combine_lists(self, query: List, stored: tuple[Json, ...] | Unknown) -> tuple[Json, ...] | Unknown:
        (applied,) = self._applied.recall(query)
        if isinstance(stored, Unknown):
            return applied if applied and stored.cause in (Cause.NOT_IN_SNAPSHOT, Cause.SKIPPED) else stored
        by_name = {(namespace_of(obj), name_of(obj)): obj for obj in stored}
        for obj in applied:
            key = (namespace_of(obj), name_of(obj))
            by_name[key] = _applied_over(by_name.get(key), obj, query.kind)
        return Listing(by_name.values())


class Drained:
    """A ClusterSource."""

    def __init__(self, cluster: ClusterSource, names: Collection[str]) -> None:
        nodes = cluster.nodes()
        self._nodes = nodes if isinstance(nodes, Unknown) else nodes.updated(removed=names)
        self._cluster = cluster

    def nodes(self) -> NodeIndex | Unknown:
        return self._nodes

    def some_node_lists(self, image: ImageName) -> bool:
        return self._cluster.some_node_lists(image)

    def recall(self, query: Query) -> tuple[Any] | None:
        return self._cluster.recall(query)

    def ask(self, query: Query, deadline: float) -> Future[Any]:
        return self._cluster.ask(query, deadline)


def _joined(stored: NodeIndex | Unknown, applied: NodeIndex | Unknown) -> NodeIndex | Unknown:
    if isinstance(applied, Unknown):
        return stored
    if isinstance(stored, Unknown):
        return applied if stored.cause is Cause.NOT_IN_SNAPSHOT else stored
    return stored.updated(applied.each(applied.all))


def _applied_over(stored: Any, applied: Any, kind: kinds.Kind) -> Any:
    if kind not in _MERGED_KINDS or not (isinstance(stored, dict) and isinstance(applied, dict)):
        return applied
    return stored | {key: _applied_over(stored.get(key), value, kind) for key, value in applied.items()}
