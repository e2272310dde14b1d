"""The reference registry in proxy mode, in front of an origin that may fail."""

import pytest

from testbed.faulty_registry import FaultyRegistry, status
from testbed.registry import Registry
from tests.unit.registry.asking import ask, source_for
from webhook._model.knowledge import Cause, Unknown

MARK = {"pullThrough": True}


@pytest.fixture(scope="module")
def _pair(registry):
    with FaultyRegistry(registry) as origin, Registry(cache_of=origin.url) as cache:
        yield origin, cache


@pytest.fixture
def origin(_pair):
    _pair[0].fault = None
    return _pair[0]


@pytest.fixture
def cache(_pair):
    return _pair[1]


def no_proof(host):
    return Unknown(Cause.BAD_RESPONSE, f"{host} answered 404, which from a pull-through cache proves nothing")


@pytest.mark.parametrize("code", [429, 503])
def test_a_cache_says_404_when_its_origin_fails_so_a_marked_one_proves_nothing(origin, cache, image, code):
    origin.fault, name = status(code), f"{cache.host}/{image.repository}:1"
    assert ask(source_for(cache), name) is None
    assert ask(source_for(cache.policy_entry | MARK), name) == no_proof(cache.host)
    origin.fault = None
    assert ask(source_for(cache.policy_entry | MARK), name).digest == image.digest


@pytest.mark.parametrize(("code", "cause"), [(429, Cause.RATE_LIMITED), (503, Cause.UNREACHABLE)])
def test_a_mirrors_404_counts_only_if_the_origin_agrees(origin, cache, image, code, cause):
    source = source_for(origin.policy_entry | {"mirrors": [cache.host]}, cache.policy_entry | MARK)
    assert ask(source, f"{origin.host}/absent") is None
    origin.fault = status(code)
    assert ask(source, origin.name_of(image)) == Unknown(cause, f"{origin.host} answered {code}")


def test_an_image_named_at_the_cache_is_absent_once_the_origin_agrees(registry, origin, cache, image):
    source = source_for(registry.policy_entry | {"mirrors": [cache.host]}, cache.policy_entry | MARK)
    origin.fault = status(503)
    assert ask(source, f"{cache.host}/absent") is None
    assert ask(source, f"{cache.host}/{image.repository}:1") == no_proof(cache.host)


def test_an_origin_is_asked_only_about_its_own_prefix_and_may_fail(registry, front):
    source = source_for(front.policy_entry | {"mirrors": [f"{registry.host}/hub"]}, registry.policy_entry | MARK)
    assert ask(source, f"{registry.host}/hubris/absent") == no_proof(registry.host)
    assert ask(source, f"{registry.host}/hub/team/absent") is None
    assert {request.target for request in front.requests} == {"/v2/team/absent/manifests/latest"}
    front.fault = status(401)
    assert ask(source, f"{registry.host}/hub/team/absent") == no_proof(registry.host)


def test_an_ecr_cache_that_is_not_filled_yet_needs_no_mark_under_a_usual_prefix(front, names):
    names["123456789012.dkr.ecr.eu-west-1.test"] = lambda: "127.0.0.1"
    host = f"123456789012.dkr.ecr.eu-west-1.test:{front.port}"
    source = source_for({"host": host, "plainHTTP": True})
    assert ask(source, f"{host}/docker-hub/library/nginx:1") == no_proof(host)
    assert ask(source, f"{host}/shop/absent:1") is None
