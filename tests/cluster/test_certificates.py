"""Two replicas of two workers each, under the shipped RBAC, with a real API server that verifies them."""

import base64
import socket
import ssl
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509

from testbed.manifests import MANIFESTS, NAMESPACE
from testbed.node_stand_in import StandInNode
from testbed.node_traffic import BOTH_HOOKS, answering_hooks, steady_applies
from testbed.processes import LOOPBACK, wait_for
from webhook._certs.issuing import service_names
from webhook._certs.rotation import PROMOTE_AFTER, State
from webhook._cluster.api import ApiError

CONFIGURATIONS = ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")
IMAGE = "127.0.0.1:1/app"  # On loopback, which willrun does not contact.


@pytest.fixture(scope="module")
def node():
    with StandInNode() as running:
        running.cluster.kubectl("apply", "-k", MANIFESTS)
        running.run_replicas(NAMESPACE)
        yield running


@pytest.fixture
def admin(node):
    wait_for(lambda: is_settled(node), "the certificate to settle")
    yield node.cluster
    print(node.log)  # pytest shows it when the test has failed.


def secret_data(cluster):
    return (cluster.find("Secret", "willrun-tls", NAMESPACE) or {}).get("data", {})


def store(cluster, data):
    cluster.patch("Secret", "willrun-tls", {"data": data}, NAMESPACE)


def bundles(cluster):
    return {cluster.get(kind, "willrun")["webhooks"][0]["clientConfig"].get("caBundle") for kind in CONFIGURATIONS}


def served(node):
    """The certificates on a few new connections to each replica, as the Secret would hold them."""
    context, found = ssl._create_unverified_context(), set()
    for port in list(node.replicas) * 8:
        with context.wrap_socket(socket.create_connection((LOOPBACK, port), timeout=30)) as connection:
            found.add(ssl.DER_cert_to_PEM_cert(connection.getpeercert(binary_form=True)))
    return {base64.b64encode(pem.encode()).decode() for pem in found}


def is_settled(node):
    data = secret_data(node.cluster)
    return (
        "tls.crt" in data
        and "next.crt" not in data
        and served(node) == {data["tls.crt"]}
        and bundles(node.cluster) == {data["ca.crt"]}
        and answering_hooks(node.cluster) == BOTH_HOOKS
    )


def test_replicas_that_start_together_agree_on_one_ca_and_certificate(node, admin):
    node.stop_replicas()
    admin.delete("Secret", "willrun-tls", NAMESPACE)

    node.run_replicas(NAMESPACE)

    wait_for(lambda: is_settled(node))
    assert node.log.count("updated the Secret") == 1
    assert len(x509.load_pem_x509_certificates(base64.b64decode(secret_data(admin)["ca.crt"]))) == 1


def test_a_blanked_or_recreated_configuration_gets_its_bundle_back(node, admin):
    before = secret_data(admin)

    for flags in ([], ["--force"]):
        admin.kubectl("replace", "-f", MANIFESTS / "webhooks.yaml", *flags)
        # Well inside the minute after which it would look anyway.
        wait_for(lambda: bundles(admin) == {before["ca.crt"]}, "the caBundle", timeout=20)

    assert secret_data(admin) == before


def test_an_ageing_certificate_is_renewed_unasked(node, admin):
    ageing = State.fresh(service_names(NAMESPACE), datetime.now(UTC) - timedelta(days=250)).encode()

    store(admin, ageing)

    wait_for(lambda: secret_data(admin)["tls.crt"] != ageing["tls.crt"] and is_settled(node), "the renewal")
    assert base64.b64decode(ageing["ca.crt"]) in base64.b64decode(secret_data(admin)["ca.crt"])


def test_deleting_the_secret_renews_it_and_loses_no_request(node, admin):
    before = secret_data(admin)["tls.crt"]

    with steady_applies(admin, IMAGE) as lost:
        admin.delete("Secret", "willrun-tls", NAMESPACE)
        wait_for(lambda: secret_data(admin).get("tls.crt") != before and is_settled(node), "the renewal")

    assert lost == []
    assert "PRIVATE KEY" not in node.log
    assert secret_data(admin)["tls.key"] not in node.log


def test_a_new_certificate_is_not_served_while_its_ca_cannot_be_published(node, admin):
    before, rules = secret_data(admin)["tls.crt"], admin.get("ClusterRole", "willrun")["rules"]
    account = admin.as_service_account("willrun", NAMESPACE)
    admin.patch("ClusterRole", "willrun", [{"op": "replace", "path": "/rules/1/verbs", "value": ["get", "watch"]}])
    try:
        can_patch = ("auth", "can-i", "patch", "validatingwebhookconfigurations/willrun")
        wait_for(lambda: account.kubectl(*can_patch, check=False).code)
        admin.kubectl("annotate", "secret/willrun-tls", "willrun.dev/renew=now", "--namespace", NAMESPACE)
        wait_for(lambda: "cannot patch resource" in node.log, "a complaint")

        with pytest.raises(TimeoutError):
            wait_for(lambda: secret_data(admin)["tls.crt"] != before, timeout=PROMOTE_AFTER + 2)
        assert served(node) == {before}
    finally:
        admin.patch("ClusterRole", "willrun", {"rules": rules})
    wait_for(lambda: secret_data(admin)["tls.crt"] != before and is_settled(node), "the renewal")


def test_a_secret_from_a_newer_willrun_is_served_and_left_alone(node, admin):
    ageing = State.fresh(service_names(NAMESPACE), datetime.now(UTC) - timedelta(days=250)).encode()
    newer = {name: value for name, value in ageing.items() if value} | {"version": base64.b64encode(b"2").decode()}

    store(admin, newer)
    try:
        wait_for(lambda: is_settled(node) and "a newer willrun wrote the Secret" in node.log)
        assert secret_data(admin) == newer
    finally:
        store(admin, State.fresh(service_names(NAMESPACE), datetime.now(UTC)).encode())


def test_the_account_can_write_no_other_secret(admin):
    account = admin.as_service_account("willrun", NAMESPACE)
    other = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "other"}}

    with pytest.raises(ApiError, match="forbidden"):
        account.create(other)
    assert "forbidden" in account.apply(other, "--server-side", check=False).stderr
