"""Questions that go to the API server, because no cache holds the answer or because a denial rests on it."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import Any

import orjson
from cachetools import TTLCache

from webhook._cluster.api import METADATA_ONLY, Api, ApiError
from webhook._cluster.trim import trim
from webhook._facts.queries import SAMPLE_SIZE, Get, List, MayRead, Query
from webhook._model.kinds import ACCESS_REVIEW, CONFIG_MAP, SECRET
from webhook._model.knowledge import Cause, Unknown
from webhook._model.objects import Json, dig

# Long enough that a burst of Pods shares its look-ups, short enough that nobody notices.
_REMEMBER_SECONDS = 2
_REMEMBER_OBJECTS = 4096
_THREADS = 16
_MOST_PAGES = 25
_NEVER_LISTED = Unknown(Cause.SKIPPED, "Secrets are read only by name")

_log = logging.getLogger(__name__)


class Lookups:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._pool = ThreadPoolExecutor(_THREADS, "lookup")
        self._lock = threading.Lock()
        self._recent: TTLCache[Query, tuple[Any]] = TTLCache(_REMEMBER_OBJECTS, _REMEMBER_SECONDS, getsizeof=_weight)

    def recall(self, query: Query) -> tuple[Any] | None:
        if isinstance(query, List) and query.kind is SECRET:
            return (_NEVER_LISTED,)
        with self._lock:
            return self._recent.get(query)

    def ask(self, query: Get | List | MayRead, deadline: float) -> Future[Any]:
        return self.submit(lambda timeout: self._fetch_and_remember(query, timeout), deadline)

    def submit(self, work: Callable[[float], Any], deadline: float) -> Future[Any]:
        """Run `work` with the seconds that are left. What waited past its deadline is dropped unsent."""

        def run() -> Any:
            if (left := deadline - time.monotonic()) <= 0:
                return Unknown(Cause.TIMEOUT, "the API server is slow")
            try:
                return work(left)
            except Exception:
                _log.exception("a look-up failed")
                return Unknown(Cause.INTERNAL, "a look-up failed inside willrun")

        return self._pool.submit(run)

    def _fetch_and_remember(self, query: Get | List | MayRead, timeout: float) -> Any:
        try:
            answer = self._may_read(query, timeout) if isinstance(query, MayRead) else self._read(query, timeout)
        except ApiError as error:
            answer = error.unknown(ACCESS_REVIEW if isinstance(query, MayRead) else query.kind)
        if _weight((answer,)) <= _REMEMBER_OBJECTS:
            with self._lock:
                self._recent[query] = (answer,)
        return answer

    def _read(self, query: Get | List, timeout: float) -> Any:
        kind = query.kind
        if kind.is_optional and not self._api.version(kind, timeout):
            return None if isinstance(query, Get) else ()
        if isinstance(query, Get):
            found = self._api.get(kind, query.namespace, query.name, timeout)
            return found and trim(kind, found)
        return _NEVER_LISTED if kind is SECRET else self._list(query, timeout)

    def _list(self, query: List, timeout: float) -> tuple[Json, ...] | Unknown:
        kind, deadline = query.kind, time.monotonic() + timeout
        parameters = {
            "labelSelector": query.labels,
            "fieldSelector": query.name and f"metadata.name={_escaped(query.name)}",
            "limit": str(SAMPLE_SIZE) if query.sample else "",
        }
        pages = self._api.pages(
            kind,
            query.namespace,
            {name: value for name, value in parameters.items() if value},
            # ConfigMaps are listed only for their names, and can be a megabyte each.
            accept=METADATA_ONLY if kind is CONFIG_MAP and not query.name else "application/json",
            timeout=timeout,
        )
        found: list[Json] = []
        for page in islice(pages, _MOST_PAGES):
            found += (trim(kind, item) for item in page["items"])
            if not page["metadata"].get("continue") or (query.sample and found):
                return tuple(found)
            if time.monotonic() > deadline:
                break
        return Unknown(Cause.OVERLOADED, f"there are too many {kind.plural} to read")

    def _may_read(self, query: MayRead, timeout: float) -> bool:
        user, (kind, namespace, name) = orjson.loads(query.user), query.what
        attributes = {"verb": "get", "group": kind.group, "resource": kind.plural, "namespace": namespace, "name": name}
        spec = {field: user.get(field) for field in ("groups", "uid", "extra")}
        review = {
            "apiVersion": ACCESS_REVIEW.api_version(),
            "kind": ACCESS_REVIEW.name,
            "spec": {**spec, "user": user.get("username"), "resourceAttributes": attributes},
        }
        answer = self._api.request("POST", self._api.path(ACCESS_REVIEW), body=review, timeout=timeout)
        return dig(answer, "status", "allowed") is True


def _weight(answer: tuple[Any]) -> int:
    return 1 + len(answer[0]) if isinstance(answer[0], tuple) else 1


def _escaped(value: str) -> str:
    return value.replace("\\", "\\\\").replace(",", "\\,").replace("=", "\\=")
