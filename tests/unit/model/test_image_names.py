import pytest

from webhook._model.image_names import ImageName, InvalidImageNameError, parse_image_name

DIGEST = "sha256:" + "ab" * 32


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("app", ("docker.io", "library/app")),
        ("team/app:1.2", ("docker.io", "team/app", "1.2")),
        ("index.docker.io/app", ("docker.io", "library/app")),
        ("localhost/app", ("localhost", "app")),
        ("localhost:5000", ("docker.io", "library/localhost", "5000")),
        ("r.test", ("docker.io", "library/r.test")),
        ("Registry/app", ("Registry", "app")),
        ("r.test:5000/a/b__c/d--e.f:_V1", ("r.test:5000", "a/b__c/d--e.f", "_V1")),
        ("[2001:db8::1]:5000/app", ("[2001:db8::1]:5000", "app")),
        ("my_host.test/app", ("my_host.test", "app")),
        (f"app@{DIGEST}", ("docker.io", "library/app", None, DIGEST)),
        (f"r.test:1/app:2@{DIGEST}", ("r.test:1", "app", "2", DIGEST)),
        ("r.test/" + "a" * 255, ("r.test", "a" * 255)),
    ],
)
def test_a_reference_is_normalised(text, parts):
    assert parse_image_name(text) == ImageName(*parts)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "a repository is"),
        ("app ", "a repository is"),
        ("app\n", "a repository is"),
        ("a___b", "a repository is"),
        ("r.test//app", "a repository is"),
        ("r.test/../app", "a repository is"),
        ("[1]/a", "a repository is"),
        ("${IMAGE}", "a repository is"),
        ("app:1:2", "a repository is"),
        ("team/App", "must be lower case"),
        ("app:", "is empty"),
        ("app:-1", "a tag is"),
        ("app:1+build", "a tag is"),
        ("app:é", "a tag is"),
        ("app:" + "1" * 129, "a tag is"),
        ("app@sha256:abc", "a digest is"),
        (f"app@{DIGEST.upper()}", "a digest is"),
        ("ab" * 32, "an image ID"),
        ("https://r.test/app", "URL scheme"),
        ("r.test:port/app", "not a host"),
        ("my_host.test:5000/app", "not a host"),
        ("a" * 248, "longer than 255"),
        ("a" * 2000, "longer than 1024"),
    ],
    ids=lambda value: value[:24],
)
def test_a_malformed_reference_is_refused_with_the_reason(text, reason):
    with pytest.raises(InvalidImageNameError, match=reason):
        parse_image_name(text)


@pytest.mark.parametrize(("text", "target"), [("app", "latest"), ("app:1", "1"), (f"app:1@{DIGEST}", DIGEST)])
def test_a_pull_asks_for_the_digest_else_the_tag_else_latest(text, target):
    assert parse_image_name(text).target == target
