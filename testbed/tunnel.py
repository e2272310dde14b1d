"""The middle of a tunnel."""

import selectors
import socket
from collections.abc import Callable


def splice(one: socket.socket, other: socket.socket, stop: Callable[[], bool] = lambda: False) -> None:
    """Copy bytes both ways, until either end closes or `stop` is true."""
    with selectors.DefaultSelector() as selector:
        selector.register(one, selectors.EVENT_READ, (one, other))
        selector.register(other, selectors.EVENT_READ, (other, one))
        while not stop():
            for key, _ in selector.select(0.1):
                source, target = key.data
                if not (data := source.recv(65536)):
                    return
                target.sendall(data)
