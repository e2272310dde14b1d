"""What willrun asks of an API server."""

from typing import Any, NamedTuple

from webhook._cluster.api import Api
from webhook._cluster.live import LiveCluster
from webhook._facts.queries import AUTOSCALER_STATUS, Get, List, Query
from webhook._model.kinds import CACHED_KINDS
from webhook._model.objects import Json


class Call(NamedTuple):
    path: str
    query: dict[str, str]
    items: int | None  # None unless it was a list.


class CountingApi(Api):
    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.calls: list[Call] = []

    def request(self, method: str, path: str, query: dict[str, str] | None = None, *args: Any, **options: Any) -> Json:
        answer: Json = {}
        try:
            answer = super().request(method, path, query, *args, **options)
        finally:
            self.calls.append(Call(path, dict(query or {}), len(answer["items"]) if "items" in answer else None))
        return answer


class ForgetfulCluster(LiveCluster):
    """Keeps its caches and remembers no look-up, so that a count does not depend on what was asked just before."""

    def recall(self, query: Query) -> tuple[Any] | None:
        is_looked_up = (
            isinstance(query, Get | List) and query.kind not in CACHED_KINDS and query.name != AUTOSCALER_STATUS
        )
        return None if is_looked_up else super().recall(query)
