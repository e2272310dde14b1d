import socket

import pytest

from testbed.faulty_registry import LoopbackServer, Reply, drip, status
from testbed.processes import wait_for
from testbed.tunnel import splice
from tests.unit.registry.asking import ask, asked, source_for
from webhook._model.knowledge import Cause, Unknown
from webhook._registry.http.proxies import proxy_for


def tunnel_to(server):
    def tunnel(request):
        with socket.create_connection(("127.0.0.1", server.port)) as upstream:
            request.connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            splice(upstream, request.connection, request.closing.is_set)
        return Reply(0)

    return tunnel


@pytest.mark.parametrize("secure", [False, True], ids=["http proxy", "https proxy"])
def test_https_goes_through_the_proxy_with_its_login(front, image, tls, monkeypatch, secure):
    context, ca = tls
    monkeypatch.setenv("SSL_CERT_FILE", str(ca))
    with (
        LoopbackServer(front.forward, context) as registry,
        LoopbackServer(tunnel_to(registry), context if secure else None) as proxy,
    ):
        monkeypatch.setenv("HTTPS_PROXY", proxy.url.replace("://", "://u:p%40@"))
        assert ask(source_for(), f"registry.test/{image.repository}:1").digest == image.digest
    assert asked(proxy) == ["CONNECT registry.test:443"]
    assert proxy.requests[0].headers["Proxy-Authorization"] == "Basic dTpwQA=="


def test_a_proxys_404_proves_nothing(monkeypatch):
    with LoopbackServer(status(404)) as proxy:
        monkeypatch.setenv("HTTPS_PROXY", proxy.url)
        answer = ask(source_for(), "registry.test/app")
    assert answer == Unknown(Cause.UNREACHABLE, "registry.test could not be reached through the proxy")


def test_a_dripping_proxy_times_out(monkeypatch):
    outcomes = []
    with LoopbackServer(drip) as proxy:
        monkeypatch.setenv("HTTPS_PROXY", proxy.url)
        assert ask(source_for(on_request=outcomes.append), "registry.test/app", seconds=1).cause is Cause.TIMEOUT
        assert wait_for(lambda: outcomes) == ["timeout"]


@pytest.mark.parametrize(
    ("no_proxy", "hostname", "direct"),
    [
        ("", "r.test", False),
        ("*", "r.test", True),
        ("a.test, r.test", "eu.r.test", True),
        (".r.test", "eu.r.test", True),
        ("r.test", "other.test", False),
        ("r.test:443", "r.test", True),
        ("r.test:5000", "r.test", False),
        ("10.0.0.0/8", "10.1.2.3", True),
        ("10.0.0.0/8,.svc", "192.0.2.1", False),
        ("", "localhost", True),
    ],
)
def test_no_proxy(no_proxy, hostname, direct):
    proxy = proxy_for("https", hostname, 443, {"https": "proxy.test:3128", "no": no_proxy})
    assert proxy == (None if direct else "http://proxy.test:3128")
