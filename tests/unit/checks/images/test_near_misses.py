"""Inputs one step away from a finding, which must not get it, and the other way round."""

import pytest

from testbed.objects import ARCH, node, workload
from tests.unit.mutations.catalogue import HOST, NAME, Catalogue

AMD, ARM = node("amd", labels={"pool": "web"}), node("arm", arch="arm64", labels={"pool": "batch"})
NON_ROOT = {"runAsNonRoot": True}
UNPINNED = {"digests": {"pin": False}}


@pytest.fixture
def images():
    return Catalogue()


@pytest.fixture
def judged(judge, images):
    def run(*objects, name=NAME, old=None, **fields):
        old = old and workload("Deployment", "web", old)
        return judge(workload("Deployment", "web", name, **fields), *objects, old=old, images=images, policy=UNPINNED)

    return run


def test_a_digest_is_stale_only_when_it_stays_behind_a_new_tag(judged, images):
    first, second = images.push(NAME), images.push(f"{HOST}/app:2")
    images.push(NAME)  # The tag has moved on, which is no fault of a workload that keeps it.
    images.push(f"{HOST}/app:2")

    assert judged(name=first, old=first, container={"args": ["new"]}).actions == {}
    assert judged(name=second, old=first).actions == {}
    assert judged(name=f"{HOST}/app:2", old=NAME).actions == {}


def test_a_runtime_class_excuses_only_webassembly(judged, images):
    images.push(NAME, "linux/arm64")
    sandbox = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "box"}, "handler": "box"}

    assert judged(AMD, sandbox, runtimeClassName="box").actions == {"image-platform-mismatch": "deny"}


def test_the_platform_in_a_fix_is_one_that_the_other_selectors_allow(judged, images):
    images.push(NAME, "linux/arm64")

    (finding,) = judged(AMD, ARM, nodeSelector={"pool": "web"}).findings

    assert finding.advice == "Build the image for linux/amd64."


def test_a_pod_that_no_node_takes_is_not_also_blamed_for_its_platform(judged, images):
    images.push(NAME, "linux/amd64")
    pool = {"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "arm"}}
    pool["spec"] = {"template": {"spec": {"requirements": [{"key": ARCH, "operator": "In", "values": ["arm64"]}]}}}

    assert judged(AMD, pool, nodeSelector={"pool": "absent"}).actions == {"no-matching-node": "deny"}
    assert judged(AMD, pool, nodeSelector={"karpenter.sh/nodepool": "arm"}).actions == {
        "image-platform-mismatch": "deny"
    }


def test_only_a_linux_container_can_run_as_root(judged, images):
    images.push(NAME, "windows/amd64", user="ContainerUser")
    assert judged(node("win", os="windows"), securityContext=NON_ROOT).actions == {}

    images.push(NAME, user="1000")
    images.push(f"{HOST}/data:1", user="root")
    volume = {"name": "data", "image": {"reference": f"{HOST}/data:1"}}
    mounting = {"volumeMounts": [{"name": "data", "mountPath": "/data"}]}
    assert (
        "image-runs-as-root" not in judged(AMD, securityContext=NON_ROOT, volumes=[volume], container=mounting).actions
    )
