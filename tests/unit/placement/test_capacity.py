"""Nodes that do not exist yet."""

import pytest
import yaml

from testbed.objects import ARCH, ZONE, node
from tests.unit.placement.building import (
    GPU,
    SPEC,
    affinity,
    all_said,
    app,
    is_clean,
    karpenter,
    machines,
    said,
    term,
    thing,
)

NOWHERE = app(nodeSelector={"rack": "7"})
CLOUD = node("cloud", provider_id="aws:///zone-a/i-1")
FARGATE = node("fargate", labels={"eks.amazonaws.com/compute-type": "fargate"})
TAINTED = node("tainted", labels={"team": "a", ZONE: "zone-b"}, taints=["dedicated=a:NoSchedule"])


def autoscaler_status(*groups):
    status = yaml.safe_dump({"nodeGroups": [{"name": name} for name in groups]})
    return thing("v1", "ConfigMap", "cluster-autoscaler-status", data={"status": status})


@pytest.mark.parametrize(
    ("sign", "name"),
    [
        (autoscaler_status("unseen"), "cluster-autoscaler"),
        (thing("v1", "ConfigMap", "cluster-autoscaler-status", data={"status": "Healthy: :"}), "cluster-autoscaler"),
        (node("b", taints=["DeletionCandidateOfClusterAutoscaler=1:PreferNoSchedule"]), "cluster-autoscaler"),
        (machines("undescribed"), "cluster-autoscaler"),
        (CLOUD, "a cloud provider"),
        (node("b", provider_id="azure:///subscriptions/1"), "a cloud provider"),
        (node("b", provider_id="gce://project/zone-a/b"), "Google Cloud"),
        (node("gk3-cluster-pool-1", provider_id="gce://project/zone-a/b"), "GKE Autopilot"),
        (FARGATE, "Fargate"),
        (node("b", labels={"type": "virtual-kubelet"}), "virtual nodes"),
        (node("b", labels={"karpenter.sh/nodepool": "unseen"}), "Karpenter"),
    ],
)
def test_a_sign_of_unseen_nodes_turns_a_denial_into_a_warning(judge, sign, name):
    fact = said(judge(NOWHERE, node("a"), sign))[0]
    assert fact.startswith("warn no-matching-node: ")
    assert fact.endswith(f"; none has the label rack. Nodes that {name} may add could not be seen.")
    assert judge(NOWHERE, node("a"), sign, policy={"capacity": "fixed"}).denial


@pytest.mark.parametrize("provider", ["", "kind://docker/kind/a", "k3s://a"])
def test_a_local_cluster_is_fixed(judge, provider):
    assert judge(NOWHERE, node("a", provider_id=provider)).denial


def test_a_cloud_is_closed_once_every_group_of_its_autoscaler_is_known(judge):
    policy = {"nodePools": [{"name": "web"}]}
    assert judge(NOWHERE, CLOUD, autoscaler_status("web"), policy=policy).denial
    assert not judge(NOWHERE, CLOUD, autoscaler_status("web", "batch"), policy=policy).denial


def test_a_cluster_of_only_fargate_nodes_is_not_judged(judge):
    assert is_clean(judge(NOWHERE, FARGATE))


def test_a_virtual_nodes_allocatable_is_no_limit(judge):
    assert is_clean(judge(app(requests={"cpu": "999"}), node("a", labels={"type": "virtual-kubelet"})))


@pytest.mark.parametrize(
    ("selector", "other", "action"),
    [
        ({"team": "a"}, CLOUD, "deny"),
        ({ZONE: "zone-b"}, CLOUD, "warn"),
        # The open pool of team a may grow into zone b.
        ({"team": "a", ZONE: "zone-b"}, node("open", labels={"team": "a"}, provider_id="aws:///i-2"), "warn"),
        ({"team": "a"}, node("gk3-cluster-pool-1"), "warn"),
    ],
)
def test_in_a_cloud_a_taint_denies_only_where_the_spec_singles_its_nodes_out(judge, selector, other, action):
    assert judge(app(nodeSelector=selector), TAINTED, other).actions == {"untolerated-taint": action}


POOL = karpenter("spare", f"{ARCH} In arm64", "size Gte 4", "size Lte 8", labels={"rack": "7"})


@pytest.mark.parametrize(
    ("wanted", "fits"),
    [
        ("rack In 7", True),
        ("rack In 8", False),
        (f"{ARCH} In s390x", False),
        ("size In 4", True),
        ("size Gt 7", True),
        ("size Gt 8", False),
        (f"{ZONE} In any", True),
        ("karpenter.k8s.aws/instance-family In m7g", True),
        ("karpenter.sh/nodepool In spare", True),
        ("custom Exists", False),
        ("kubernetes.io/hostname In gone", False),
    ],
)
def test_a_karpenter_pool_offers_what_its_requirements_leave_open(judge, wanted, fits):
    result = judge(app(affinity=affinity(term(wanted)), limits={"cpu": "96", GPU: 8}), node("a"), POOL)
    assert result.actions == ({} if fits else {"no-matching-node": "deny"})


def test_a_static_pool_at_zero_adds_no_node_yet_its_start_up_taints_pass(judge):
    static = karpenter("static", labels={"rack": "7"}, startup=["warming:NoSchedule"], replicas=0)
    assert judge(NOWHERE, node("a"), static).denial
    assert is_clean(judge(NOWHERE, node("a", labels={"rack": "7"}, taints=["warming=up:NoSchedule"]), static))


def test_a_machine_deployment_is_read_from_its_annotations(judge):
    group = machines("big", cpu="16", memory="64G", gpu_count="2", labels="rack=7", taints="x=y:NoSchedule")
    taint, size = all_said(judge(app(nodeSelector={"rack": "7"}, limits={"cpu": "17", GPU: 2}), group))
    assert taint == [
        f"deny untolerated-taint: nodeSelector rack=7 and the request for {GPU} match pool MachineDeployment//big, "
        "and it has the taint x=y:NoSchedule.",
        f'Add to {SPEC}.tolerations: {{key: x, operator: Equal, value: "y", effect: NoSchedule}}',
    ]
    assert size == [
        "deny request-too-large: The Pod needs 17 CPU; pool MachineDeployment//big has 16.",
        f'Set {SPEC}.containers[0].resources.limits.cpu: "16"',
    ]


def test_a_pool_of_the_policy_has_a_size(judge):
    policy = {"nodePools": [{"name": "big", "labels": {"rack": "7"}, "allocatable": {"memory": "32Gi"}}]}
    assert is_clean(judge(app(requests={"memory": "32Gi"}), policy=policy))
    assert said(judge(app(requests={"memory": "33Gi"}, nodeSelector={"rack": "7"}), policy=policy)) == [
        "deny request-too-large: The Pod needs 33Gi memory; pool big has 32Gi.",
        f"Set {SPEC}.containers[0].resources.requests.memory: 32Gi",
    ]


def test_a_slip_for_the_label_of_a_pool_at_zero_is_corrected(judge):
    pool = karpenter("spare", labels={"pool": "batch"})
    assert said(judge(app(nodeSelector={"pool": "bacth"}), pool)) == [
        "deny no-matching-node: nodeSelector pool=bacth matches none of the 8 nodes and pool spare; "
        "the nearest label of a pool is pool=batch.",
        f"Set {SPEC}.nodeSelector.pool: batch",
    ]


@pytest.mark.parametrize(("wanted", "fits"), [("size Lt 4", False), ("size Lt 5", True), ("size In 3", False)])
def test_a_pools_lower_bound_is_inclusive(judge, wanted, fits):
    assert is_clean(judge(app(affinity=affinity(term(wanted))), node("a"), POOL)) is fits


def test_an_upper_bound_of_a_pool_is_no_lower_bound(judge):
    pool = karpenter("small", "size Lte 8", "generation Gt 5")
    assert is_clean(judge(app(nodeSelector={"size": "2"}), node("a"), pool))
    assert judge(app(nodeSelector={"generation": "5"}), node("a"), pool).denial


def test_only_a_pool_that_grows_for_a_pod_makes_a_toleration_needless(judge):
    arm, workload = node("a", arch="arm64", taints=[f"{ARCH}=arm64:NoSchedule"]), app(nodeSelector={ARCH: "arm64"})
    assert not judge(workload, arm, karpenter("any")).mutation.changes
    assert judge(workload, arm, karpenter("static", replicas=1)).mutation.changes


@pytest.mark.parametrize(("wanted", "fits"), [("Gt 6", True), ("Gt 7", False), ("Lt 8", True), ("Lt 7", False)])
def test_a_numeric_label_is_compared_strictly(judge, wanted, fits):
    workload = app(affinity=affinity(term(f"rack {wanted}")))
    assert is_clean(judge(workload, node("a", labels={"rack": "7"}))) is fits
