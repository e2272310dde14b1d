import os
import socket
import ssl
import threading

import pytest

from testbed.authority import Authority
from testbed.faulty_registry import FaultyRegistry
from tests.unit.registry.asking import LOGIN


@pytest.fixture(autouse=True)
def _no_ambient_settings(monkeypatch, tmp_path):
    """The developer's own credentials and proxies stay out of the tests."""
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))


@pytest.fixture
def front(registry):
    with FaultyRegistry(registry) as running:
        yield running


@pytest.fixture
def private(registry):
    """Wants a Bearer token, and gives one to LOGIN alone."""
    with FaultyRegistry(registry, logins=[LOGIN]) as running:
        yield running


@pytest.fixture
def gate():
    """Holds whatever waits on it until it is set, or the test ends."""
    event = threading.Event()
    yield event
    event.set()


@pytest.fixture
def tls(tmp_path):
    """A server's context for 127.0.0.1 and registry.test, and the file of the CA that signed it."""
    authority = Authority(tmp_path)
    pair = authority.issue("server", hosts=["127.0.0.1", "registry.test"])
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pair.cert, pair.key)
    return context, authority.cert


@pytest.fixture(autouse=True)
def names(monkeypatch):
    """Stands in for DNS, so that no name leaves the machine. Maps a name to a function that gives its address."""
    known, resolve = {"127.0.0.1": lambda: "127.0.0.1"}, socket.getaddrinfo

    def getaddrinfo(host, *args, **kwargs):
        if host not in known:
            raise socket.gaierror(socket.EAI_NONAME, "unknown name")
        return resolve(known[host](), *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    return known
