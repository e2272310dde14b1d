"""The vendors' own libraries against mocks on loopback.

Each runs in a process of its own, since the libraries read their endpoints from the environment as they are imported.
"""

import base64
import json
import subprocess
import sys
import time
from urllib.parse import parse_qs

import pytest

from testbed.faulty_registry import FaultyRegistry, LoopbackServer, Reply, on, status
from tests.unit.registry.asking import asked

PROGRAM = """
import json, os, sys

def stay_on_loopback(event, args):
    host = args[0] if event == "socket.getaddrinfo" else args[1][0] if event == "socket.connect" else "127.0.0.1"
    if host != "127.0.0.1":
        print("an endpoint was not overridden:", host, file=sys.stderr, flush=True)
        os._exit(1)

sys.addaudithook(stay_on_loopback)
from tests.unit.registry.asking import ask, source_for

source = source_for(json.loads(sys.argv[1]))
answers = [ask(source, sys.argv[2]) for _ in range(2)]
libraries = [name for name in ("boto3", "azure.identity", "google.auth") if name in sys.modules]
print(json.dumps([[getattr(answer, "digest", None) or answer.detail for answer in answers], libraries]))
"""


@pytest.fixture
def look_up_twice(tmp_path):
    (tmp_path / "token").write_text("pod-token")

    def run(entry, name, environment):
        command = [sys.executable, "-c", PROGRAM, json.dumps(entry), name]
        finished = subprocess.run(command, env={"HOME": str(tmp_path), **environment}, capture_output=True, text=True)
        assert finished.returncode == 0, finished.stderr
        assert "s3cret" not in finished.stderr
        return json.loads(finished.stdout)

    return run


def aws_environment(mock, folder):
    return {
        "AWS_ENDPOINT_URL": mock.url,
        "AWS_EC2_METADATA_SERVICE_ENDPOINT": mock.url,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_DEFAULT_REGION": "eu-west-1",
        "AWS_ROLE_ARN": "arn:aws:iam::123456789012:role/willrun",
        "AWS_WEB_IDENTITY_TOKEN_FILE": str(folder / "token"),
    }


def aws(request):
    if b"WebIdentityToken=pod-token" in request.body:
        return Reply(
            body=b"""<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>
            <AccessKeyId>ASSUMED</AccessKeyId><SecretAccessKey>key</SecretAccessKey><SessionToken>t</SessionToken>
            <Expiration>2999-01-01T00:00:00Z</Expiration>
            </Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>"""
        )
    if "Credential=ASSUMED/" in request.headers.get("Authorization", ""):
        token = base64.b64encode(b"AWS:s3cret").decode()
        return Reply.json({"authorizationData": [{"authorizationToken": token, "expiresAt": time.time() + 43200}]})
    return None


def test_aws_trades_the_pods_token_for_an_ecr_login(registry, image, look_up_twice, tmp_path):
    with LoopbackServer(aws) as mock, FaultyRegistry(registry, logins=[("AWS", "s3cret")]) as ecr:
        result = look_up_twice(
            ecr.policy_entry | {"identity": "aws"}, ecr.name_of(image), aws_environment(mock, tmp_path)
        )
    assert result == [[image.digest] * 2, ["boto3"]]
    assert len(mock.requests) == 2


def test_a_refused_identity_is_reported_without_the_clouds_words(private, image, look_up_twice, tmp_path):
    refusal = b"<ErrorResponse><Error><Code>AccessDenied</Code><Message>s3cret</Message></Error></ErrorResponse>"
    with LoopbackServer(status(403, body=refusal)) as mock:
        entry = private.policy_entry | {"identity": "aws"}
        answers, _ = look_up_twice(entry, private.name_of(image), aws_environment(mock, tmp_path))
    assert answers == [f"signing in to {private.host} with the aws identity failed"] * 2


def test_azure_trades_the_pods_token_for_an_acr_login(registry, image, look_up_twice, tmp_path, tls):
    def entra(request):
        if parse_qs(request.body.decode()).get("client_assertion") == ["pod-token"]:
            return Reply.json({"access_token": "entra-token", "expires_in": 3600, "token_type": "Bearer"})
        return None

    def exchange(request):
        granted = parse_qs(request.body.decode())["access_token"] == ["entra-token"]
        return Reply.json({"refresh_token": "s3cret"}) if granted else Reply(401)

    context, ca = tls
    login = ("00000000-0000-0000-0000-000000000000", "s3cret")
    with LoopbackServer(entra, context) as mock, FaultyRegistry(registry, logins=[login]) as acr:
        acr.fault = on("POST", "/oauth2/exchange", exchange)
        environment = {
            "AZURE_AUTHORITY_HOST": mock.url,
            "AZURE_POD_IDENTITY_AUTHORITY_HOST": mock.url,
            "AZURE_CLIENT_ID": "client",
            "AZURE_TENANT_ID": "tenant",
            "AZURE_FEDERATED_TOKEN_FILE": str(tmp_path / "token"),
            "REQUESTS_CA_BUNDLE": str(ca),
        }
        result = look_up_twice(acr.policy_entry | {"identity": "azure"}, acr.name_of(image), environment)
    assert result == [[image.digest] * 2, ["azure.identity"]]
    assert len(asked(acr, "/oauth2/exchange")) == 1


def test_gcp_signs_in_with_the_pods_access_token(registry, image, look_up_twice):
    def metadata(request):
        if "/token" in request.target:
            return Reply.json({"access_token": "s3cret", "expires_in": 3600})
        if "/service-accounts/" in request.target:
            return Reply.json({"email": "willrun@project.test", "scopes": []})
        return Reply(body=b"project", headers={"Metadata-Flavor": "Google", "Content-Type": "text/plain"})

    with LoopbackServer(metadata) as mock, FaultyRegistry(registry, logins=[("oauth2accesstoken", "s3cret")]) as gar:
        environment = dict.fromkeys(("GCE_METADATA_HOST", "GCE_METADATA_ROOT", "GCE_METADATA_IP"), mock.host)
        result = look_up_twice(gar.policy_entry | {"identity": "gcp"}, gar.name_of(image), environment)
    assert result == [[image.digest] * 2, ["google.auth"]]
    assert len(asked(mock, "/token")) == 1


def test_no_library_is_imported_unless_the_policy_asks(registry, image, look_up_twice):
    assert look_up_twice(registry.policy_entry, image.name, {}) == [[image.digest] * 2, []]
