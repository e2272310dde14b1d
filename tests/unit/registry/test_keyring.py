import json

import pytest

from webhook._registry.auth.keyring import Credential, InvalidDockerConfigError, matching, parse_docker_config


def entries(*keys):
    return parse_docker_config(json.dumps({"auths": {key: {"username": key} for key in keys}}).encode())


@pytest.mark.parametrize(
    ("key", "repository", "matches"),
    [
        ("r.test", "r.test/a/b", True),
        ("https://r.test/v2/", "r.test/a", True),
        ("http://r.test/v1/team", "r.test/team/a", True),
        ("r.test/team", "r.test/teamwork", True),
        ("r.test/team", "r.test/other", False),
        ("r.test", "r.test:5000/a", False),
        ("r.test:5000", "r.test:5000/a", True),
        ("*.test", "r.test/a", True),
        ("*.test", "eu.r.test/a", False),
        ("r*.test", "registry.test/a", True),
        ("[::1]:5000", "[::1]:5000/a", True),
        ("https://index.docker.io/v1/", "docker.io/library/a", True),
        ("docker.io", "docker.io/library/a", True),
        ("https://index.docker.io/v1/", "r.test/a", False),
    ],
)
def test_keys_match_as_the_kubelet_matches_them(key, repository, matches):
    assert bool(matching(entries(key), *repository.split("/", 1))) is matches


def test_the_most_particular_key_comes_first():
    found = matching(entries("*.test", "r.test/team", "r.test"), "r.test", "team/a")
    assert [credential.username for credential in found] == ["r.test/team", "r.test", "*.test"]


@pytest.mark.parametrize("auth", ["dTpwOnE=", "dTpwOnE"])
def test_auth_overrides_the_other_fields_with_or_without_padding(auth):
    content = json.dumps({"r.test": {"Auth": auth, "username": "x", "password": "y"}}).encode()
    assert [entry.credential for entry in parse_docker_config(content, legacy=True)] == [Credential("u", "p:q")]


def test_an_entry_left_empty_by_a_credential_store_is_no_credential():
    assert parse_docker_config(b'{"auths": {"r.test": {}}, "credsStore": "desktop"}') == []


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"[]", "is not JSON in the form"),
        (b'{"auths": [1]}', "is not JSON in the form"),
        (b'{"auths": {"r.test": {"auth": "bm9jb2xvbg=="}}}', "not user:password"),
        ('{"auths": {"r.test": {"auth": "é"}}}'.encode(), "not user:password"),
        (json.dumps({"auths": {str(key): {} for key in range(1025)}}).encode(), "more than 1024"),
    ],
    ids=["list", "auths", "no colon", "not base64", "many"],
)
def test_a_malformed_file_is_refused_with_the_reason(content, reason):
    with pytest.raises(InvalidDockerConfigError, match=reason):
        parse_docker_config(content)


def test_a_credential_prints_no_secret():
    assert repr(Credential("user", "s3cret")) == "Credential()"
