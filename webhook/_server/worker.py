"""Gunicorn's threaded worker, made safe from clients that connect and then stall.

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
_HEADER_SECONDS = 5  # For the handshake and the headers.
_CROWDED_HEADER_SECONDS = 0.5  # When there are more such connections than threads to spare.
_REQUEST_SECONDS = 30  # The API server's longest timeout.
_SWEEP_SECONDS = 0.1


class Worker(ThreadWorker):  # type: ignore[misc]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._awaiting_headers: dict[Any, float] = {}
        self._in_request: dict[Any, float] = {}
        self._swept_at = 0.0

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
        self._awaiting_headers[conn] = self._in_request[conn] = time.monotonic()
        try:
            if not (keeps_alive := super().handle(conn)):
                with suppress(OSError):
                    conn.close(graceful=True)
            return keeps_alive
        finally:
            self._awaiting_headers.pop(conn, None)
            del self._in_request[conn]

    def handle_request(self, req: Any, conn: Any) -> Any:
        self._awaiting_headers.pop(conn, None)
        return super().handle_request(req, conn)

    def finish_request(self, conn: Any, fs: Future[Any]) -> None:
        if fs.cancelled() or fs.exception() or fs.result():
            super().finish_request(conn, fs)
        else:
            self.nr_conns -= 1

    def wait_for_and_dispatch_events(self, timeout: float) -> None:
        super().wait_for_and_dispatch_events(min(timeout, _SWEEP_SECONDS) if self._in_request else timeout)

    def murder_pending(self) -> None:
        super().murder_pending()
        now = time.monotonic()
        if now - self._swept_at < _SWEEP_SECONDS:
            return
        self._swept_at = now
        is_crowded = len(self._in_request) >= self.cfg.threads
        header_seconds = _CROWDED_HEADER_SECONDS if is_crowded else _HEADER_SECONDS
        for started, limit in ((self._awaiting_headers, header_seconds), (self._in_request, _REQUEST_SECONDS)):
            for conn, since in started.copy().items():
                if now - since > limit:
                    with suppress(OSError):  # Below TLS, which belongs to the thread that this wakes.
                        socket.socket.shutdown(conn.sock, socket.SHUT_RDWR)
