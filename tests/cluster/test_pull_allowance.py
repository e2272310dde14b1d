"""What an audit costs a registry that counts pulls."""

import json
from collections import Counter

import pytest

from testbed.faulty_registry import FaultyRegistry
from testbed.objects import workload
from tests.unit.cli.invoke import run

IMAGES = 16


@pytest.fixture
def hub(registry):
    with FaultyRegistry(registry) as running:
        yield running


def manifest_gets(front):
    return Counter(r.target for r in front.requests if r.method == "GET" and "/manifests/" in r.target)


def test_an_audit_spends_one_pull_on_an_image_and_stops_at_the_first_429(cluster, registry, hub, policy, tmp_path):
    names = [hub.name_of(registry.push(config={"Cmd": ["/app"]})) for _ in range(IMAGES)]
    policy(registries=[hub.policy_entry | {"skip": True}])  # The webhook stays out of the count.
    for number, name in enumerate([*names, *names[:4]]):
        cluster.create(workload("Deployment", f"web-{number}", name, replicas=0))
    settings = tmp_path / "policy.yaml"
    settings.write_text(json.dumps({"registries": [hub.policy_entry]}))

    def audit(allowance):
        hub.requests.clear()
        hub.meter(allowance)
        result = run("audit", "--kubeconfig", cluster.kubeconfig, "-n", cluster.namespace, "--policy", settings)
        assert "no findings" in result.stdout, result.output
        return result.stdout

    said = audit(allowance=100)
    assert list(manifest_gets(hub).values()) == [1] * IMAGES
    assert f"Not checked ({IMAGES + 4} objects): image-blob-missing: the registry counts each platform's" in said

    said = audit(allowance=2)
    assert manifest_gets(hub).total() <= 2 + 8  # Eight workloads are judged side by side.
    assert f"objects): image-not-found: {hub.host} answered 429" in said
