"""A fix keeps what the spec meant, and leaves no finding behind."""

import pytest

from testbed.differential.fixes import apply_fix
from testbed.objects import ARCH, ZONE, node, pod_spec
from tests.unit.conftest import ALL_LISTED
from tests.unit.placement.building import (
    GPU,
    SPEC,
    affinity,
    apart,
    app,
    container,
    is_clean,
    karpenter,
    limit_range,
    quota,
    said,
    term,
    thing,
)
from webhook._cluster.overlay import Overlay
from webhook._cluster.snapshot_source import Snapshot
from webhook._model.kinds import NODE
from webhook._model.quantity import parse_quantity

RESOURCES = f"{SPEC}.containers[0].resources"
SURGE = "Set spec.strategy.rollingUpdate.maxUnavailable: 1"
AVERTS = "The last edit averts rollout-deadlock, which this fix would otherwise cause."
NO_EDIT = ["Add a node that the Pod tolerates."]
PORT = {"ports": [{"containerPort": 80, "hostPort": 8080}]}


@pytest.fixture
def fixed(judge):
    def run(workload, *objects):
        lines = [line for finding in judge(workload, *objects).findings for line in finding.advice.split("\n")]
        assert lines
        edited = apply_fix(workload, lines)
        assert is_clean(judge(edited, *objects))
        return edited

    return run


def both(**amounts):
    return {"requests": amounts, "limits": dict(amounts)}


def resources_of(workload):
    spec = pod_spec(workload)
    return [one["resources"] for one in (*spec.get("initContainers", ()), *spec["containers"])]


def with_containers(*resources, **fields):
    containers = [container(f"c{number}", None) | {"resources": one} for number, one in enumerate(resources)]
    return app("Job", containers=containers, **fields)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ([both(cpu="6", memory="1Gi")], [both(cpu="3", memory="1Gi")]),
        ([both(cpu="6500m")], [both(cpu="3.92")]),
        ([{"limits": {"memory": "20Gi"}}], [{"limits": {"memory": "16Gi"}}]),
        ([{"requests": {"cpu": "6"}, "limits": {"cpu": "8"}}], [{"requests": {"cpu": "3.92"}, "limits": {"cpu": "8"}}]),
        ([both(memory="20Gi"), both(memory="1Gi")], [both(memory="15Gi"), both(memory="1Gi")]),
        ([both(memory="20Gi")] * 3, [both(memory="5461Mi"), both(memory="5461Mi"), both(memory="5462Mi")]),
        ([both(**{GPU: "3"}), both(**{GPU: "3"})], [both(**{GPU: "1"}), both(**{GPU: "2"})]),
        ([both(**{"hugepages-2Mi": "8Mi"})] * 2, [both(**{"hugepages-2Mi": size}) for size in ("2Mi", "4Mi")]),
    ],
)
def test_a_smaller_pod_keeps_its_class_of_service_and_its_whole_cpus(fixed, before, after):
    small = node("a", allocatable={"cpu": "3920m", GPU: "3", "hugepages-2Mi": "6Mi"})
    assert resources_of(fixed(with_containers(*before), small)) == after


def test_a_guaranteed_pod_level_limit_is_lowered_with_those_of_its_containers(fixed):
    workload = with_containers({"requests": {"cpu": "1"}, "limits": {"cpu": "6"}}, resources=both(cpu="6"))
    edited = fixed(workload, node("a"))
    assert pod_spec(edited)["resources"] == both(cpu="4")
    assert resources_of(edited) == [{"requests": {"cpu": "1"}, "limits": {"cpu": "4"}}]


def test_an_init_container_shares_the_node_only_with_the_sidecars_before_it(fixed):
    init = [container("proxy", "1", restartPolicy="Always"), container("setup", "9")]
    edited = fixed(app("Job", requests={"cpu": "2"}, initContainers=init), node("a"))
    assert [one["requests"]["cpu"] for one in resources_of(edited)] == ["1", "3", "2"]


def test_fewer_replicas_come_with_room_for_a_rollout(judge, fixed):
    workload = app(replicas=5, affinity=apart(ZONE))
    assert said(judge(workload))[1:] == [
        "Set spec.replicas: 3",
        SURGE,
        AVERTS,
        "Or add nodes, or make the anti-affinity preferred.",
    ]
    fixed(workload)
    assert SURGE not in said(judge(workload, policy={"checks": {"rollout-deadlock": "off"}}))
    assert SURGE not in said(judge(app("StatefulSet", replicas=5, affinity=apart(ZONE))))


def test_a_pod_that_fills_its_node_comes_with_room_for_a_rollout(judge):
    lines = said(judge(app(requests={"cpu": "6"}), node("a")))
    assert lines[1:] == [f'Set {RESOURCES}.requests.cpu: "4"', SURGE, AVERTS]


@pytest.mark.parametrize(
    ("workload", "objects"),
    [
        (app(replicas=2, nodeSelector={ZONE: "zone-aa"}, container=PORT), []),
        (app(requests={"cpu": "8"}, limits={"cpu": "12"}), [limit_range(maxLimitRequestRatio={"cpu": "2"})]),
        (app(replicas=3, requests={"cpu": "2"}), [quota({"cpu": "1"})]),
        (app(replicas=3, container={"resources": both(cpu="2")}), [quota({"limits.cpu": "1"})]),
        (app(replicas=3), [quota({"pods": "2"})]),
        (with_containers(both(cpu="2")), [limit_range(max={"cpu": "1"})]),
        (with_containers(both(cpu="1")), [limit_range(min={"cpu": "2"})]),
        (with_containers(both(cpu="1")), [limit_range("Pod", min={"cpu": "2"})]),
        (with_containers(both(cpu="1"), both(cpu="2")), [limit_range("Pod", max={"cpu": "2"})]),
    ],
)
def test_a_fix_leads_into_no_other_finding_and_no_request_above_its_limit(fixed, workload, objects):
    for resources in resources_of(fixed(workload, *objects)):
        if "requests" in resources and "limits" in resources:
            request, limit = (parse_quantity(resources[field]["cpu"]) for field in ("requests", "limits"))
            assert request <= limit


def test_a_consequence_that_no_edit_averts_is_named(judge):
    spec = {"minAvailable": 3, "selector": {"matchLabels": {"app": "web"}}}
    budget = thing("policy/v1", "PodDisruptionBudget", "web", spec=spec)
    lines = said(judge(app("StatefulSet", replicas=5, affinity=apart(ZONE)), budget))
    assert lines[2].startswith("That leads to blocking-disruption-budget: PodDisruptionBudget web will block")


def test_a_custom_kind_is_scaled_by_its_own_field(judge):
    template = app(container=PORT)["spec"]["template"]
    groups = [{"replicas": 1, "template": template}, {"replicas": 4, "numOfHosts": 2, "template": template}]
    ray = thing("ray.io/v1", "RayCluster", "ray", spec={"workerGroupSpecs": groups})
    assert said(judge(ray))[1] == "Set spec.workerGroupSpecs[1].replicas: 1"
    groups[1]["numOfHosts"] = 4
    assert said(judge(ray))[1].startswith("Add nodes, or drop the host port at spec.workerGroupSpecs[1].template")


DEDICATED = node("gpu", labels={ZONE: "a", "pool": "gpu"}, taints=["dedicated=ml:NoSchedule"], allocatable={GPU: "1"})
TOLERATE = f"Add to {SPEC}.tolerations: {{key: dedicated, operator: Equal, value: ml, effect: NoSchedule}}"


@pytest.mark.parametrize(
    ("fields", "fix"),
    [
        ({}, NO_EDIT),
        ({"nodeSelector": {ZONE: "a"}}, NO_EDIT),
        ({"nodeSelector": {"pool": "gpu"}}, [TOLERATE]),
        ({"limits": {GPU: 1}}, [TOLERATE]),
        ({"tolerations": [{"key": "dedicated", "value": "lm"}]}, [TOLERATE]),
    ],
)
def test_a_dedicated_node_is_offered_only_to_a_spec_that_asks_for_it(judge, fields, fix):
    assert said(judge(app("Job", **fields), DEDICATED))[1:] == fix


def test_a_general_label_asks_for_the_taint_that_repeats_it(judge):
    windows = node("w", os="windows", taints=["os=windows:NoExecute"])
    policy = {"tolerations": {"allow": []}}
    assert said(judge(app(os={"name": "windows"}), windows, node("a"), policy=policy))[1].startswith("Add to")


def test_an_open_node_elsewhere_is_preferred_to_a_dedicated_one_nearby(judge):
    workload, elsewhere = app(nodeSelector={ZONE: "a"}), node("b", labels={ZONE: "b"})
    assert said(judge(workload, DEDICATED, elsewhere))[1:] == [f"Set {SPEC}.nodeSelector[{ZONE}]: b"]


def test_a_slip_for_a_dedicated_pool_still_asks_for_it(fixed):
    assert pod_spec(fixed(app(nodeSelector={"pool": "gpuu"})))["nodeSelector"] == {"pool": "gpu"}


def test_a_dedicated_pool_at_zero_is_held_to_the_same_rule(judge):
    objects = DEDICATED, karpenter("ml", labels={"team": "ml-a"}, taints=["dedicated=ml:NoSchedule"])
    assert said(judge(app(), *objects))[1:] == NO_EDIT
    assert said(judge(app(nodeSelector={"team": "ml-a"}), *objects))[1:] == [TOLERATE]
    slip = judge(app(nodeSelector={"team": "ml-aa"}), *objects)
    assert [finding.advice for finding in slip.findings] == [TOLERATE, f"Set {SPEC}.nodeSelector.team: ml-a"]


@pytest.mark.parametrize("selector", [{}, {"role": "worker"}, {"group": "group-1"}])
def test_a_drain_moves_no_ordinary_workload_onto_a_dedicated_pool(judge, selector):
    drained = node("a", labels={"role": "worker", "group": "group-1"})
    gpu = node("gpu", labels={"role": "worker", "group": "group-2"}, taints=["dedicated=ml:NoSchedule"])
    cluster = Overlay(Snapshot([ALL_LISTED, drained, gpu]), delete=[(NODE, "", "a")])
    findings = judge(app(nodeSelector=selector), cluster=cluster).findings
    assert findings
    assert all(isinstance(finding.fix, str) for finding in findings)


def test_a_taint_is_asked_for_by_a_selector_on_its_own_key(judge):
    arm = node("arm", arch="arm64", taints=[f"{ARCH}=arm64:NoSchedule"])
    workload, policy = app(affinity=affinity(term(f"{ARCH} Exists"))), {"tolerations": {"allow": []}}
    assert said(judge(workload, arm, policy=policy))[1].startswith("Add to")


def test_the_largest_container_is_blamed(judge):
    (finding,) = judge(with_containers(both(cpu="1"), both(cpu="9"))).findings
    assert finding.path[3:5] == ("containers", 1)


def test_a_device_that_the_node_lacks_loses_its_limit_too(fixed):
    assert resources_of(fixed(with_containers(both(**{GPU: "1"})), node("a"))) == [both(**{GPU: "0"})]


def test_the_largest_pool_is_chosen(judge):
    pools = [{"name": f"p{cpu}", "labels": {"rack": "7"}, "allocatable": {"cpu": cpu}} for cpu in ("8", "16")]
    result = judge(app(nodeSelector={"rack": "7"}, requests={"cpu": "20"}), policy={"nodePools": pools})
    assert said(result)[1:] == [f'Set {RESOURCES}.requests.cpu: "16"']


def test_the_term_that_comes_closest_is_corrected(judge):
    workload = app(affinity=affinity(term("rack In 7", "row In 1"), term(f"{ZONE} In zone-aa")))
    assert "nodeSelectorTerms[1]: " in said(judge(workload))[1]


def test_a_fix_stays_inside_the_namespaces_selector(judge):
    namespace = thing("v1", "Namespace", "default", {"scheduler.alpha.kubernetes.io/node-selector": f"{ZONE}=zone-b"})
    assert said(judge(app(nodeSelector={ZONE: "zone-aa"}), namespace))[1:] == [
        f"Set {SPEC}.nodeSelector[{ZONE}]: zone-b"
    ]
