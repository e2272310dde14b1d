"""Steering: which new Pods get an affinity, and what becomes of their own."""

import copy

import pytest

from testbed.objects import ARCH, ZONE, node, pod_spec, workload
from tests.unit.mutations.catalogue import HOST, NAME
from tests.unit.mutations.owned import hooks, pod_of, stored
from tests.unit.placement.building import affinity, karpenter, term, thing
from webhook._model.knowledge import Cause, Unknown
from webhook._model.request import Operation

OTHER = f"{HOST}/tool:1"
STEERED = "willrun.dev/steered"
AMD, ARM = node("amd", labels={ZONE: "a"}), node("arm", arch="arm64", labels={ZONE: "b"})
MIXED = (AMD, ARM)
ON_AMD = f"{ARCH} In amd64"


@pytest.fixture
def steer(judge, images):
    """The affinity that a controller's Pod ends up with. NAME is built for amd64 only."""
    images.push(NAME, "linux/amd64")

    def run(*objects, kind="StatefulSet", policy=None, **fields):
        owner = stored(workload(kind, "web", NAME, **fields))
        return pod_spec(judge(pod_of(owner), owner, *objects, images=images, policy=policy).stored).get("affinity")

    return run


@pytest.mark.parametrize(
    "capacity",
    [
        MIXED,
        (AMD, karpenter("both", f"{ARCH} In amd64 arm64")),
        (AMD, karpenter("open")),
        (ARM, karpenter("amd", ON_AMD)),
    ],
    ids=["nodes", "a pool of both", "a pool that names none", "only a pool can run it"],
)
def test_a_pod_is_kept_on_the_architectures_that_run_it(steer, capacity):
    assert steer(*capacity) == affinity(term(ON_AMD))


@pytest.mark.parametrize(
    ("objects", "settings"),
    [
        ((AMD,), {}),
        ((ARM, node("big", arch="s390x")), {}),
        ((AMD, node("arm", arch="arm64", taints=["team=a:NoSchedule"])), {}),
        ((AMD, karpenter("arm", f"{ARCH} In arm64", taints=["team=a:NoSchedule"])), {}),
        ((AMD,), {"policy": {"nodePools": [{"name": "of no known architecture"}]}}),
        (MIXED, {"nodeSelector": {ZONE: "a"}}),
        (MIXED, {"kind": "DaemonSet"}),
        (MIXED, {"schedulerName": "volcano"}),
        (MIXED, {"container": {"imagePullPolicy": "Never"}}),
        (MIXED, {"labels": {"willrun.dev/skip": "true"}}),
        (MIXED, {"policy": {"platforms": {"steer": False}}}),
        (MIXED, {"policy": {"platforms": {"emulated": ["linux/amd64"]}}}),
        (MIXED, {"policy": {"mode": "warn"}}),
        ((AMD, ARM | {"status": ARM["status"] | {"images": [{"names": [NAME]}]}}), {}),
    ],
)
def test_where_it_would_not_help_or_is_not_wanted_a_pod_is_not_steered(steer, objects, settings):
    assert steer(*objects, **settings) is None


def test_a_pod_is_not_steered_away_from_its_volume(steer):
    claim = thing("v1", "PersistentVolumeClaim", "data", spec={"volumeName": "disk"}, status={"phase": "Bound"})
    required = {"required": {"nodeSelectorTerms": [term(f"{ZONE} In b")]}}
    disk = thing("v1", "PersistentVolume", "disk", spec={"nodeAffinity": required})

    assert (
        steer(*MIXED, claim, disk, volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]) is None
    )


def test_every_image_counts_and_an_unknown_one_rules_nothing_out(steer, images):
    three, setup = (*MIXED, node("big", arch="s390x")), [{"name": "setup", "image": OTHER}]
    images.push(NAME, "linux/amd64", "linux/arm64")
    images.push(OTHER, "linux/arm64", "linux/s390x")
    assert steer(*three, initContainers=setup) == affinity(term(f"{ARCH} In arm64"))

    images.set(OTHER, Unknown(Cause.TIMEOUT, "slow"))
    assert steer(*three, initContainers=setup) == affinity(term(f"{ARCH} In amd64 arm64"))

    images.set(NAME, Unknown(Cause.TIMEOUT, "slow"))
    assert steer(*three, initContainers=setup) is None


def test_it_goes_by_the_build_that_the_pod_is_pinned_to(judge, images):
    images.push(NAME, "linux/amd64")
    owner = stored(workload("StatefulSet", "web", NAME))
    settings = {"images": images, "policy": {"target": "pod"}}
    sibling = judge(pod_of(owner), owner, *MIXED, **settings).stored
    images.push(NAME, "linux/amd64", "linux/arm64")

    second = judge(pod_of(owner, "web-1"), owner, sibling, *MIXED, **settings).stored

    assert second["spec"] == sibling["spec"]
    assert second["spec"]["affinity"] == affinity(term(ON_AMD))


def test_each_term_is_narrowed_and_an_empty_one_still_matches_nothing(steer):
    by_name = {"matchFields": term("metadata.name In arm")["matchExpressions"], "x-future": 1}

    steered = steer(*MIXED, affinity=affinity(term(ON_AMD), {}, by_name))

    assert steered == affinity(term(ON_AMD, ON_AMD), {}, by_name | term(ON_AMD))


@pytest.mark.parametrize("own", [None, affinity(term(ON_AMD), {}, term(f"{ZONE} In b"))])
def test_a_bare_pod_gets_it_once_and_gets_it_back(judge, images, own):
    images.push(NAME, "linux/amd64")
    manifest = workload("Pod", "web", NAME, **({"affinity": own} if own else {}))

    first = judge(manifest, *MIXED, images=images)

    assert (first.stored["metadata"]["annotations"][STEERED], first.findings) == ("amd64", [])
    assert judge(first.stored, *MIXED, images=images).mutation.patch == []
    assert judge(manifest, *MIXED, old=first.stored, images=images).stored == first.stored
    edited = workload("Pod", "web", NAME, affinity=affinity(term(f"{ZONE} In c")))
    assert (
        judge(edited, *MIXED, old=first.stored, images=images).stored["spec"]["affinity"] == edited["spec"]["affinity"]
    )


def test_a_sidecar_that_is_injected_later_narrows_it_further(judge, images):
    three = (*MIXED, node("big", arch="s390x"))
    images.push(NAME, "linux/amd64", "linux/arm64")
    images.push(OTHER, "linux/amd64")
    pod = judge(workload("Pod", "web", NAME), *three, images=images).stored
    pod["spec"]["containers"].append({"name": "proxy", "image": OTHER})

    assert judge(pod, *three, images=images).stored["spec"]["affinity"] == affinity(term(ON_AMD))


@pytest.mark.parametrize(
    ("manager", "operation", "is_steered"),
    [
        ("kubectl", "Apply", True),
        ("gitlab-runner", "Update", True),
        ("mine", "Apply", False),
        ("HashiCorp", "Update", False),
    ],
)
def test_a_bare_pod_that_a_tool_keeps_to_a_manifest_is_left_alone(judge, images, manager, operation, is_steered):
    images.push(NAME, "linux/amd64")
    pod = workload("Pod", "web", NAME)
    pod["metadata"]["managedFields"] = [{"manager": manager, "operation": operation}]

    assert ("affinity" in judge(pod, *MIXED, images=images).stored["spec"]) == is_steered
    assert "affinity" in judge(pod, *MIXED, images=images, policy={"target": "template"}).stored["spec"]


def test_our_own_affinity_earns_no_toleration(judge, images):
    images.push(NAME, "linux/arm64")
    pod = judge(workload("Pod", "web", NAME), *MIXED, images=images).stored
    tainted = (AMD, node("arm", arch="arm64", taints=[f"{ARCH}=arm64:NoSchedule"]))
    users_own = copy.deepcopy(pod)
    del users_own["metadata"]["annotations"][STEERED]

    assert "tolerations" not in judge(pod, *tainted, images=images).stored["spec"]
    assert judge(users_own, *tainted, images=images).stored["spec"]["tolerations"]


def test_an_image_that_only_tainted_nodes_run_is_still_denied_with_the_selector(judge, images):
    images.push(NAME, "linux/arm64")

    for kind in ("Deployment", "Pod"):
        assert "{kubernetes.io/arch: arm64}" in judge(workload(kind, "web", NAME), images=images).denial


@pytest.mark.parametrize(
    ("kind", "objects", "settings", "is_said"),
    [
        ("Deployment", (), {}, True),
        ("Deployment", (hooks(),), {"operation": Operation.AUDIT}, True),
        ("Deployment", (), {"operation": Operation.AUDIT}, False),
        ("Deployment", (), {"policy": {"mode": "warn"}}, False),
        ("Deployment", (), {"policy": {"platforms": {"steer": False}}}, False),
        ("Deployment", (node("windows", os="windows"),), {}, False),
        ("DaemonSet", (), {}, False),
    ],
)
def test_the_warning_says_so_only_where_steering_cures_the_fault(judge, images, kind, objects, settings, is_said):
    images.push(NAME, "linux/amd64")

    result = judge(workload(kind, "web", NAME), *MIXED, *objects, images=images, **settings)

    [finding] = result.findings
    assert finding.message.endswith("cannot run it, so willrun steers its Pods to amd64 nodes.") == is_said
    assert "affinity" not in pod_spec(result.stored)


def test_a_controllers_pod_is_steered_though_it_has_a_deploy_tools_label(judge, images):
    images.push(NAME, "linux/amd64")
    owner = stored(workload("StatefulSet", "web", NAME))
    pod = pod_of(owner, labels={"app": "web", "argocd.argoproj.io/instance": "shop"})

    assert judge(pod, owner, *MIXED, images=images).stored["spec"]["affinity"] == affinity(term(ON_AMD))


def test_a_pools_own_architectures_count(steer):
    assert steer(AMD, karpenter("big", f"{ARCH} In s390x")) == affinity(term(ON_AMD))
