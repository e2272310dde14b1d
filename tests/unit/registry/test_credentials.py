"""Signing in, and keeping each namespace to what its own secret opens."""

import json
import sys

import pytest

from testbed.faulty_registry import FaultyRegistry, LoopbackServer, Reply, login_of, on, redirect, status
from testbed.processes import wait_for
from testbed.registry import Registry
from tests.unit.registry.asking import LOGIN, ask, asked, content_query, plain_content, query, secret, source_for
from webhook._model.image_facts import ContentQuery, PullSecret
from webhook._model.knowledge import Cause, Unknown

WRONG = ("ci", "out-of-date")
HIDDEN = Reply.json({"errors": [{"code": "NAME_UNKNOWN"}]}, 404)


@pytest.fixture(scope="module")
def locked():
    with Registry(login=LOGIN, tls=True) as running:
        yield running


def test_a_pull_secret_opens_a_registry_with_basic_auth(locked):
    image, source = locked.push(), source_for(locked)
    assert ask(source, content_query(source, query(image.name, secret(locked.host)))) == plain_content()
    assert ask(source, query(f"{locked.host}/absent", secret(locked.host))) is None


def test_no_secret_or_a_wrong_one_is_unauthorized(locked):
    image, source = locked.push(), source_for(locked)
    refused = Unknown(Cause.UNAUTHORIZED, f"{locked.host} answered 401")
    assert ask(source, image.name) == refused
    assert ask(source, query(image.name, secret(locked.host, WRONG))) == refused


def test_every_matching_secret_is_tried(locked):
    image = locked.push()
    question = query(image.name, PullSecret("broken", b"{"), secret(locked.host, WRONG), secret(locked.host))
    assert ask(source_for(locked), question).digest == image.digest


def test_a_malformed_secret_is_named_and_not_quoted(locked):
    question = query(locked.push().name, PullSecret("broken", b'{"auths": s3cret'))
    assert ask(source_for(locked), question) == Unknown(
        Cause.UNAUTHORIZED, "the pull secret broken is not JSON in the form of a Docker config file"
    )


def test_a_namespace_without_the_secret_learns_nothing_that_another_fetched(locked):
    image, source = locked.push(), source_for(locked)
    owner = content_query(source, query(image.name, secret(locked.host)))
    assert ask(source, owner) == plain_content()
    for stranger in (
        query(image.name, namespace="other"),
        query(image.pinned, namespace="other"),
        query(image.pinned, secret(locked.host, WRONG), namespace="other"),
        query(f"{locked.host}/{image.repository}@{image.digest}"),
    ):
        for question in (stranger, ContentQuery(stranger, owner.build)):
            assert source.recall(question) is None
            assert ask(source, question).cause is Cause.UNAUTHORIZED


def test_tokens_and_content_are_fetched_once_for_each_namespace(private, image):
    source = source_for(private)
    for namespace in ("shop", "shop", "other"):
        ask(source, query(private.name_of(image), secret(private.host), namespace=namespace))
    assert len(asked(private, "GET /token")) == len(asked(private, "GET /v2/")) == 2


def test_an_anonymous_token_opens_a_public_image(registry, image):
    with FaultyRegistry(registry, logins=[None]) as hub:
        assert ask(source_for(hub), hub.name_of(image)).digest == image.digest
        assert asked(hub, "/token") == [f"GET /token?service=faulty&scope=repository%3A{image.repository}%3Apull"]


def test_a_revoked_token_is_renewed(private, image):
    source, question = source_for(private), query(private.name_of(image), secret(private.host))
    ask(source, question)
    private.tokens.clear()
    assert ask(source, question).digest == image.digest


@pytest.mark.parametrize(
    ("fault", "cause", "what"),
    [
        (status(401), Cause.UNAUTHORIZED, "answered 401"),
        (lambda _: HIDDEN, Cause.BAD_RESPONSE, "answered 404"),
        (status(200, body=b'{"token": "a\\r\\nX-Injected: 1"}'), Cause.BAD_RESPONSE, "sent no token"),
        (status(200, body=b" " * 70_000), Cause.BAD_RESPONSE, "sent too large an answer"),
    ],
)
def test_a_failing_token_service_is_unknown(private, image, fault, cause, what):
    private.fault = on("GET", "/token", fault)
    expected = Unknown(cause, f"the token service of {private.host} {what}")
    assert ask(source_for(private), private.name_of(image)) == expected


def test_after_a_404_the_next_credential_is_tried(front, image):
    def show_only_to_login(request):
        if not login_of(request):
            return Reply(401, headers={"WWW-Authenticate": 'Basic realm="x"'})
        return None if login_of(request) == LOGIN else HIDDEN

    front.fault = show_only_to_login
    question = query(front.name_of(image), secret(front.host, WRONG), secret(front.host))
    assert ask(source_for(front), question).digest == image.digest


def test_a_registry_that_hides_images_from_strangers_is_still_signed_in_to(private, image):
    private.fault = on("", "/manifests/", lambda request: None if "Authorization" in request.headers else HIDDEN)
    assert ask(source_for(private), query(private.name_of(image), secret(private.host))).digest == image.digest


def test_a_redirect_to_another_host_carries_no_credentials(private, front, image):
    private.fault = on("GET", "/manifests/", redirect(front.url))
    assert ask(source_for(private, front), query(private.name_of(image), secret(private.host))).digest == image.digest
    assert [request.headers["Authorization"] for request in front.requests] == [None]


@pytest.mark.parametrize("method", ["HEAD", "GET"])
def test_a_challenge_from_where_a_redirect_led_is_neither_answered_nor_a_refusal(front, private, image, method):
    front.fault = on(method, "", redirect(private.url))
    assert ask(source_for(private, front), query(front.name_of(image), secret(front.host))) == Unknown(
        Cause.BAD_RESPONSE, f"the host that {front.host} redirects to answered 401"
    )
    assert not asked(private, "/token")


def test_a_mirror_does_not_get_the_registrys_credentials(registry, private, image):
    source = source_for(registry.policy_entry | {"mirrors": [private.host]}, private)
    assert ask(source, query(image.name, secret(registry.host))).digest == image.digest
    assert {login_of(request) for request in private.requests} == {None}


def test_a_plain_http_realm_gets_nothing_unless_the_policy_says_so(private, image):
    with LoopbackServer(status(500)) as realm:
        private.realm = realm.url
        answer = ask(source_for(private, {"host": realm.host}), query(private.name_of(image), secret(private.host)))
    detail = f"the token service of {private.host} uses plain HTTP, which the policy does not allow it"
    assert answer == Unknown(Cause.BLOCKED_ADDRESS, detail)
    assert not realm.requests


def test_a_docker_config_file_serves_every_namespace_and_is_followed_live(locked, tmp_path):
    image, source = locked.push(), source_for(locked)
    (tmp_path / "config.json").write_bytes(secret(locked.host).content)
    assert ask(source, query(image.name, namespace="any")).digest == image.digest
    (tmp_path / "config.json").unlink()
    assert ask(source, query(image.name, namespace="any")).cause is Cause.UNAUTHORIZED


class Plugin:
    def __init__(self, folder, server, first="", **response):
        self._log = folder / "requests"
        self._log.touch()
        response = {
            "apiVersion": "credentialprovider.kubelet.k8s.io/v1",
            "kind": "CredentialProviderResponse",
            "cacheKeyType": "Registry",
            "auth": {server.host: {"username": LOGIN[0], "password": LOGIN[1]}},
        } | response
        script = f'{{ cat; echo; }} >> {self._log}; {first or ":"}; echo "$RESPONSE"'
        provider = {"command": "/bin/sh", "args": ["-c", script], "env": {"RESPONSE": json.dumps(response)}}
        self.source = source_for(server.policy_entry | {"credentialProvider": provider})

    @property
    def requests(self):
        return [json.loads(line) for line in self._log.read_text().splitlines()]


@pytest.mark.parametrize(
    ("response", "runs"),
    [({"cacheDuration": "1h30m"}, 1), ({"cacheKeyType": "Global"}, 1), ({"cacheKeyType": "Image"}, 2)],
)
def test_a_plugin_is_run_as_the_kubelet_runs_it_and_cached_as_it_says(locked, tmp_path, response, runs):
    first, second, plugin = locked.push(), locked.push(), Plugin(tmp_path, locked, **response)
    for image in (first, second, first):
        assert ask(plugin.source, image.name).digest == image.digest
    assert len(plugin.requests) == runs
    assert plugin.requests[0] == {
        "apiVersion": "credentialprovider.kubelet.k8s.io/v1",
        "kind": "CredentialProviderRequest",
        "image": f"{locked.host}/{first.repository}",
    }


def test_a_plugin_may_forbid_caching(locked, tmp_path):
    image, plugin = locked.push(), Plugin(tmp_path, locked, cacheDuration="0s")
    assert ask(plugin.source, image.name) == ask(plugin.source, image.name)
    assert len(plugin.requests) == 2


def test_no_plugin_runs_once_a_pull_secret_has_served(locked, tmp_path):
    image, plugin = locked.push(), Plugin(tmp_path, locked)
    assert ask(plugin.source, query(image.name, secret(locked.host))).digest == image.digest
    assert not plugin.requests


def test_with_a_failed_plugin_a_public_image_is_found_and_a_404_proves_nothing(registry, image, tmp_path):
    plugin = Plugin(tmp_path, registry, first="echo s3cret >&2; exit 3")
    assert ask(plugin.source, image.name).digest == image.digest
    expected = Unknown(Cause.UNAUTHORIZED, f"the credential provider for {registry.host} exited with status 3")
    assert ask(plugin.source, f"{registry.host}/absent") == expected


def test_a_slow_plugin_finishes_for_the_next_lookup(locked, tmp_path):
    image, go = locked.push(), tmp_path / "go"
    plugin = Plugin(tmp_path, locked, first=f"until [ -e {go} ]; do sleep 0.05; done")
    try:
        assert ask(plugin.source, image.name, seconds=1).cause is Cause.TIMEOUT
        wait_for(lambda: plugin.requests)
    finally:
        go.touch()
    assert ask(plugin.source, image.name).digest == image.digest
    assert len(plugin.requests) == 1


def test_a_missing_cloud_library_names_the_extra(registry, monkeypatch):
    monkeypatch.setitem(sys.modules, "boto3", None)
    answer = ask(source_for(registry.policy_entry | {"identity": "aws"}), f"{registry.host}/absent")
    assert answer == Unknown(Cause.UNAUTHORIZED, "identity aws needs willrun[aws] installed")
