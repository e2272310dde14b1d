import pytest

from testbed.objects import ARCH, ZONE, node, pod_spec, taint
from tests.unit.placement.building import GPU, affinity, app, is_clean, karpenter, machines, term

ARM = f"{ARCH}=arm64:NoSchedule"
DEVICE = f"{GPU}=present:NoSchedule"
ON_ARM = app(nodeSelector={ARCH: "arm64"})
GPU_NODE = node("gpu", labels={ZONE: "zone-g", "team": "a"}, taints=[DEVICE], allocatable={GPU: "1", "cpu": "64"})


def gained(result):
    return pod_spec(result.stored).get("tolerations", [])


def tolerating(*taints):
    return [taint(text) | {"operator": "Equal"} for text in taints]


@pytest.mark.parametrize("workload", [ON_ARM, app(affinity=affinity(term(f"{ARCH} In arm64 s390x")))])
def test_a_selector_or_required_affinity_gains_the_narrowest_toleration(judge, workload):
    result = judge(workload)
    assert gained(result) == tolerating(ARM)
    assert is_clean(result)


def test_nothing_is_added_where_a_node_fits_without(judge):
    assert not gained(judge(app(affinity=affinity(term(f"{ARCH} In arm64 amd64")))))


def test_nothing_is_added_for_nodes_that_the_spec_does_not_ask_for(judge):
    result = judge(app(), node("a", arch="arm64", taints=[ARM]))
    assert (gained(result), result.actions) == ([], {"untolerated-taint": "deny"})


def test_nothing_is_added_where_the_pod_would_still_not_fit(judge):
    assert not gained(judge(app(nodeSelector={ARCH: "arm64"}, requests={"cpu": "5"})))


def test_a_request_for_a_device_asks_for_its_nodes(judge):
    assert gained(judge(app(limits={GPU: 1}), node("a"), GPU_NODE)) == tolerating(DEVICE)


@pytest.mark.parametrize(
    "workload",
    [
        app(limits={GPU: 0, "cpu": "9"}),
        app(nodeSelector={ZONE: "zone-g"}),
        app(nodeSelector={"team": "a"}, limits={"cpu": "9"}),
    ],
)
def test_device_nodes_are_not_given_to_a_pod_that_merely_fits_nowhere_else(judge, workload):
    result = judge(workload, node("a", labels={"team": "a"}), GPU_NODE)
    assert result.denial
    assert not gained(result)


def test_several_taints_are_tolerated_at_once_but_no_passing_one(judge):
    taints = [ARM, DEVICE, "node.kubernetes.io/not-ready:NoSchedule", "spot:PreferNoSchedule"]
    both = node("a", arch="arm64", taints=taints, allocatable={GPU: "1"})
    result = judge(app(nodeSelector={ARCH: "arm64"}, limits={GPU: 1}), both, policy={"tolerations": {"allow": ["*"]}})
    assert gained(result) == tolerating(ARM, DEVICE)


def test_one_taint_outside_the_allow_list_stops_them_all(judge):
    guarded = node("a", arch="arm64", taints=[ARM, "example.com/team=a:NoExecute"])
    result = judge(ON_ARM, guarded)
    assert (gained(result), result.actions) == ([], {"untolerated-taint": "deny"})
    allowed = judge(ON_ARM, guarded, policy={"tolerations": {"allow": [ARCH, "example.com/*"]}})
    assert gained(allowed) == tolerating("example.com/team=a:NoExecute", ARM)


def test_the_nodes_with_allowed_taints_are_chosen_over_those_with_fewer(judge):
    nodes = node("a", arch="arm64", taints=["x:NoSchedule"]), node("b", arch="arm64", taints=[ARM, "os:NoSchedule"])
    assert gained(judge(ON_ARM, *nodes)) == tolerating(ARM, "os:NoSchedule")


@pytest.mark.parametrize(
    ("objects", "pools"),
    [
        ([karpenter("arm", f"{ARCH} In arm64", taints=[ARM], startup=["warming:NoSchedule"])], []),
        ([machines("arm", cpu="4", labels=f"{ARCH}=arm64", taints=ARM)], []),
        ([], [{"name": "arm", "labels": {ARCH: "arm64"}, "taints": [taint(ARM)]}]),
    ],
)
def test_a_pool_at_zero_gets_its_toleration(judge, objects, pools):
    result = judge(ON_ARM, node("a"), *objects, policy={"nodePools": pools})
    assert gained(result) == tolerating(ARM)
    assert is_clean(result)
