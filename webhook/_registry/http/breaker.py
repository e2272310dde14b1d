"""Stops asking a host that is down, and notices when it is back."""

import threading
import time
from dataclasses import dataclass

from cachetools import TTLCache

from webhook._model.knowledge import Cause, Unknown
from webhook._registry.errors import NoAnswerError

FAILURES_TO_OPEN = 3
_PROBE_SECONDS = 2


@dataclass(slots=True)
class _Streak:
    length: int
    cause: Cause
    next_probe: float


class Breaker:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._streaks: TTLCache[str, _Streak] = TTLCache(1024, ttl=60)

    def admit(self, host: str, who: str) -> None:
        with self._lock:
            streak = self._streaks.get(host)
            if streak and streak.length >= FAILURES_TO_OPEN:
                now = time.monotonic()
                if now < streak.next_probe:
                    raise NoAnswerError(streak.cause, f"{who} keeps failing, and was not asked again")
                streak.next_probe = now + _PROBE_SECONDS

    def succeeded(self, host: str) -> None:
        with self._lock:
            self._streaks.pop(host, None)

    def failed(self, host: str, failure: Unknown) -> None:
        with self._lock:
            streak = self._streaks.get(host)
            length = streak.length + 1 if streak else 1
            self._streaks[host] = _Streak(length, failure.cause, time.monotonic() + _PROBE_SECONDS)
