import pytest

from webhook._registry.auth.challenges import parse_challenges


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        (
            'Bearer realm="https://r.test/t",scope="repository:a:pull,push"',
            {"bearer": {"realm": "https://r.test/t", "scope": "repository:a:pull,push"}},
        ),
        ("BEARER Realm = https://r.test/t , service=r", {"bearer": {"realm": "https://r.test/t", "service": "r"}}),
        (r'Basic realm="a \"b\"", Bearer realm=""', {"basic": {"realm": 'a "b"'}, "bearer": {"realm": ""}}),
        ("Negotiate YWJj==, Basic", {"negotiate": {"ywjj": "="}, "basic": {}}),
        ('Bearer realm="a", realm="b"', {"bearer": {"realm": "a"}}),
        ('realm="no scheme"', {}),
        ("", {}),
        ("Basic " + "x" * 9000, {}),
    ],
    ids=["quoted", "bare", "two", "token68", "repeated", "no scheme", "empty", "long"],
)
def test_challenges_are_read(header, expected):
    assert parse_challenges(header) == expected
