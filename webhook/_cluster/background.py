"""Threads that must last as long as the process."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress

_log = logging.getLogger(__name__)


def repeat(name: str, step: Callable[[], object], *, pause: float) -> None:
    """Call `step` for ever on a thread of its own, `pause` seconds apart, whatever it raises."""

    def run() -> None:
        while True:
            try:
                step()
            except Exception:
                with suppress(Exception):  # With no memory or no disk left, the log fails too.
                    _log.exception("the %s thread failed, and carries on", name)
            time.sleep(pause)

    threading.Thread(target=run, name=name, daemon=True).start()
