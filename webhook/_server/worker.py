"""Gunicorn's threaded worker, made to share connections evenly, and safe from clients that stall.

The stock worker gives each new connection a thread for five seconds, a half-sent request one for ever, and closes
connections on its main loop, where it waits for the peer. A port scanner could so make every answer late.
"""

import selectors
import socket
import time
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any

from gunicorn.workers.gthread import ThreadWorker

_FIRST_BYTE_SECONDS = 10
_RECEIVE_SECONDS = 5  # For the handshake, the headers and the body.
_CROWDED_RECEIVE_SECONDS = 0.5  # When every thread is taken, and `_CROWD` of them by connections this slow.
_CROWD = 8
_REQUEST_SECONDS = 30  # The API server's longest timeout.
_SWEEP_SECONDS = 0.1
_YIELD_SECONDS = 0.001
_MOST_BALANCED = 16  # With more connections than this, a burst must not wait.


class Worker(ThreadWorker):  # type: ignore[misc]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._receiving: dict[Any, float] = {}
        self._in_request: dict[Any, float] = {}
        self._swept_at = 0.0
        self._accept_at: float | None = None

    def accept(self, listener: Any) -> None:
        """Each waits by how many connections it has, so the idlest gets there first.

        Connections last, and the stock worker that wakes first takes all that arrive together.
        """
        if self._accept_at is None and self.cfg.workers > 1 and 0 < self.nr_conns <= _MOST_BALANCED:
            self._accept_at = time.monotonic() + self.nr_conns * _YIELD_SECONDS
            super().set_accept_enabled(False)
        else:
            super().accept(listener)

    def set_accept_enabled(self, enabled: bool) -> None:
        if self._accept_at is not None and time.monotonic() >= self._accept_at:
            self._accept_at = None
            for listener in self.sockets if enabled else ():
                super().accept(listener)
        super().set_accept_enabled(enabled and self._accept_at is None)

    def enqueue_req(self, conn: Any) -> None:
        if conn.initialized or conn.data_ready:
            super().enqueue_req(conn)
            return
        conn.timeout = time.monotonic() + _FIRST_BYTE_SECONDS
        self.pending_conns.append(conn)
        self.poller.register(conn.sock, selectors.EVENT_READ, partial(self.on_pending_socket_readable, conn))
        if self.nr_conns >= self.worker_connections:  # The oldest silent one makes room.
            self.pending_conns[0].timeout = 0

    def handle(self, conn: Any) -> Any:
        self._receiving[conn] = self._in_request[conn] = time.monotonic()
        try:
            if not (keeps_alive := super().handle(conn)):
                with suppress(OSError):
                    conn.close(graceful=True)
            return keeps_alive
        finally:
            self._receiving.pop(conn, None)
            del self._in_request[conn]

    def handle_request(self, req: Any, conn: Any) -> Any:
        read = req.body.read

        def read_body(size: int | None = None) -> Any:  # The app reads it in one call.
            body = read(size)
            self._receiving.pop(conn, None)
            return body

        req.body.read = read_body
        try:
            return super().handle_request(req, conn)
        finally:
            del req.body.read

    def finish_request(self, conn: Any, fs: Future[Any]) -> None:
        if fs.cancelled() or fs.exception() or fs.result():
            super().finish_request(conn, fs)
        else:
            self.nr_conns -= 1

    def wait_for_and_dispatch_events(self, timeout: float) -> None:
        if self._accept_at is not None:
            timeout = max(0, self._accept_at - time.monotonic())
        super().wait_for_and_dispatch_events(min(timeout, _SWEEP_SECONDS) if self._in_request else timeout)

    def murder_pending(self) -> None:
        super().murder_pending()
        now = time.monotonic()
        if now - self._swept_at < _SWEEP_SECONDS:
            return
        self._swept_at = now
        stalled = _older(self._receiving, now - _CROWDED_RECEIVE_SECONDS)
        if len(stalled) < _CROWD or len(self._in_request) < self.cfg.threads:
            stalled = _older(self._receiving, now - _RECEIVE_SECONDS)
        for conn in (*stalled, *_older(self._in_request, now - _REQUEST_SECONDS)):
            with suppress(OSError):  # Below TLS, which belongs to the thread that this wakes.
                socket.socket.shutdown(conn.sock, socket.SHUT_RDWR)


def _older(started: dict[Any, float], moment: float) -> list[Any]:
    return [conn for conn, since in started.copy().items() if since < moment]
