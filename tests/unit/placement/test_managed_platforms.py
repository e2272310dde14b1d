"""What GKE, EKS, Kueue, DRA and newer releases do for a Pod that a bare cluster would leave Pending."""

import pytest

from testbed.objects import ARCH, node
from tests.unit.placement.building import (
    Refusing,
    affinity,
    app,
    is_clean,
    karpenter,
    limit_range,
    machines,
    said,
    term,
    thing,
)
from webhook._model.kinds import DEVICE_CLASS, LOCAL_QUEUE, RESOURCE_SLICE

CLASS, POOL, FPGA = "cloud.google.com/compute-class", "cloud.google.com/gke-nodepool", "example.com/fpga"
QUEUE = {"kueue.x-k8s.io/queue-name": "main"}
ON_GPUS = {"nodeSelector": {"pool": "gpu"}}


def gke(pool, labels=None, *taints):
    return node(pool, labels={POOL: pool, **(labels or {})}, taints=taints, provider_id=f"gce://p/z/{pool}")


def of_version(version, name="a"):
    one = node(name)
    one["status"]["nodeInfo"]["kubeletVersion"] = version
    return one


BATCH = gke("batch", {CLASS: "batch"}, f"{CLASS}=batch:NoSchedule")


def test_a_pod_tolerates_the_compute_class_that_it_selects_and_no_other(judge):
    assert is_clean(judge(app(nodeSelector={CLASS: "batch"}), gke("main"), BATCH))
    assert is_clean(judge(app(affinity=affinity(term(f"{CLASS} In web batch"))), gke("main"), BATCH))
    assert judge(app(nodeSelector={POOL: "batch"}), gke("main"), BATCH).denial


@pytest.mark.parametrize("suffix", ["", "-non-daemonset"])
def test_a_namespace_can_select_the_compute_class(judge, suffix):
    namespace = thing("v1", "Namespace", "default")
    namespace["metadata"]["labels"] = {f"cloud.google.com/default-compute-class{suffix}": "batch"}
    assert is_clean(judge(app(nodeSelector={POOL: "batch"}), gke("main"), BATCH, namespace))


TEAM = [{"key": "team", "value": "a", "effect": "NoSchedule"}]


@pytest.mark.parametrize(
    ("selector", "tolerations", "action"),
    [
        ({"team": "a"}, TEAM, "warn"),
        ({"cloud.google.com/machine-family": "c3"}, [], "warn"),
        ({CLASS: "gold", "team": "a"}, [], "warn"),
        ({"team": "a"}, [], "deny"),
        ({"team": "a", POOL: "gold"}, TEAM, "deny"),
    ],
)
def test_gke_may_make_a_new_pool_beside_a_tainted_one(judge, selector, tolerations, action):
    labels = {"team": "a", "cloud.google.com/machine-family": "c3", CLASS: "gold"}
    nodes = gke("main"), gke("gold", labels, "tier=gold:NoSchedule")
    workload = app(nodeSelector=selector, tolerations=tolerations)
    assert judge(workload, *nodes).actions == {"untolerated-taint": action}
    assert judge(workload, *nodes, policy={"capacity": "fixed"}).denial


def test_other_clouds_make_no_pool_for_a_tolerated_label(judge):
    tainted = node("a", labels={"team": "a"}, taints=["tier=gold:NoSchedule"], provider_id="aws:///z/i-1")
    assert judge(app(nodeSelector={"team": "a"}, tolerations=TEAM), tainted).denial


def queued_cron_job():
    workload = app("CronJob", **ON_GPUS)
    workload["spec"]["jobTemplate"]["metadata"] = {"labels": QUEUE}
    return workload


@pytest.mark.parametrize(
    "workload",
    [
        app(labels=QUEUE, **ON_GPUS),
        app("Job", labels=QUEUE, nodeSelector={"rack": "7"}),
        app("StatefulSet", template_annotations={"kueue.x-k8s.io/pod-suspending-parent": "statefulset"}, **ON_GPUS),
        queued_cron_job(),
    ],
)
def test_what_kueue_manages_is_only_warned_of(judge, workload):
    fact = said(judge(workload))[0]
    assert fact.startswith("warn ")
    assert fact.endswith("Kueue may add tolerations to it, or run it in another cluster.")


def test_kueue_cannot_cure_a_contradiction(judge):
    assert judge(app(labels=QUEUE, affinity=affinity(term("rack In 7", "rack In 8")))).denial


@pytest.mark.parametrize(
    ("namespace", "name", "action"),
    [("default", "default", "warn"), ("default", "main", "deny"), ("b", "default", "deny")],
)
def test_only_the_namespaces_default_queue_takes_unlabelled_workloads(judge, namespace, name, action):
    queue = thing("kueue.x-k8s.io/v1beta2", "LocalQueue", name)
    queue["metadata"]["namespace"] = namespace
    assert judge(app("Job", **ON_GPUS), queue).actions == {"untolerated-taint": action}


def test_queues_that_cannot_be_read_put_only_taints_in_doubt(judge):
    cluster = Refusing(LOCAL_QUEUE, node("a"), node("b", labels={"pool": "gpu"}, taints=["x:NoSchedule"]))
    assert is_clean(judge(app(), cluster=cluster))
    assert judge(app(nodeSelector={"rack": "7"}), cluster=cluster).denial
    assert judge(app(**ON_GPUS), cluster=cluster).actions == {"untolerated-taint": "warn"}


def test_a_job_that_another_controller_manages_is_not_placed(judge):
    assert is_clean(judge(app("Job", spec={"managedBy": "kueue.x-k8s.io/multikueue"}, **ON_GPUS)))
    assert judge(app("Job", spec={"managedBy": "kubernetes.io/job-controller"}, **ON_GPUS)).denial


DEVICES = thing("resource.k8s.io/v1", "DeviceClass", "boards", spec={"extendedResourceName": FPGA})
BY_CLASS = "deviceclass.resource.kubernetes.io/boards"


def published(**reach):
    return thing("resource.k8s.io/v1", "ResourceSlice", "slice", spec=reach)


@pytest.mark.parametrize("name", [FPGA, BY_CLASS])
def test_a_device_class_provides_a_resource_where_devices_are_published(judge, name):
    workload, nodes = app("Job", limits={name: 2}), [node("a"), node("b", allocatable={FPGA: "1"})]
    assert is_clean(judge(workload, *nodes, DEVICES, published(nodeName="a")))
    assert is_clean(judge(workload, *nodes, DEVICES, published(allNodes=True)))
    assert is_clean(judge(workload, cluster=Refusing(RESOURCE_SLICE, *nodes, DEVICES)))
    fact = said(judge(workload, *nodes, DEVICES))[0]
    assert fact.startswith("warn request-too-large: ")
    assert fact.endswith("Dynamic resource allocation may yet provide the device.")


def test_a_node_that_advertises_the_resource_is_held_to_its_count(judge):
    result = judge(app("Job", limits={FPGA: 2}), node("b", allocatable={FPGA: "1"}), DEVICES, published(nodeName="b"))
    assert result.actions == {"request-too-large": "warn"}


def test_a_device_of_a_class_excuses_no_other_request(judge):
    assert judge(app(limits={FPGA: 1, "cpu": "5"}), node("a"), DEVICES, published(nodeName="a")).denial


def test_classes_that_cannot_be_read_put_only_a_request_by_class_in_doubt(judge):
    cluster = Refusing(DEVICE_CLASS, node("a", allocatable={FPGA: "1"}))
    assert is_clean(judge(app("Job", limits={FPGA: 1}), cluster=cluster))
    assert judge(app("Job", limits={FPGA: 2}), cluster=cluster).denial
    assert judge(app("Job", limits={BY_CLASS: 1}), cluster=cluster).actions == {"request-too-large": "warn"}


@pytest.mark.parametrize(
    ("provider", "taint", "action"),
    [
        ("aws:///z/i-1", f"{FPGA}=true:NoSchedule", "warn"),
        ("aws:///z/i-1", f"{FPGA}=true:NoExecute", "deny"),
        ("aws:///z/i-1", "dedicated=fpga:NoSchedule", "deny"),
        ("", f"{FPGA}=true:NoSchedule", "deny"),
    ],
)
def test_a_cloud_tolerates_the_taint_of_a_requested_device(judge, provider, taint, action):
    board = node("a", taints=[taint], allocatable={FPGA: "1"}, provider_id=provider)
    assert judge(app(limits={FPGA: 1}), board, policy={"capacity": "fixed"}).actions == {"untolerated-taint": action}


def test_a_static_pool_counts_before_its_nodes_exist_unless_it_is_at_zero(judge):
    workload = app(nodeSelector={"rack": "7"})
    assert is_clean(judge(workload, node("a"), karpenter("static", labels={"rack": "7"}, replicas=2)))
    assert judge(workload, node("a"), karpenter("static", labels={"rack": "7"}, replicas=0)).denial


def test_a_machine_group_has_any_architecture_until_it_names_one(judge):
    workload = app(nodeSelector={ARCH: "arm64"})
    assert is_clean(judge(workload, node("a"), machines("open", cpu="8")))
    assert judge(workload, node("a"), machines("named", cpu="8", labels=f"{ARCH}=amd64")).denial


@pytest.mark.parametrize(("version", "action"), [("v1.33.5", "warn"), ("v1.34.0", "deny"), ("v1.36.2", "deny")])
def test_a_pod_level_limit_is_the_request_until_1_37_fills_in_defaults_first(judge, version, action):
    workload, defaults = app(resources={"limits": {"cpu": "16"}}), limit_range(defaultRequest={"cpu": "100m"})
    assert judge(workload, of_version(version), defaults).actions == {"request-too-large": action}
    assert is_clean(judge(workload, of_version(version), of_version("v1.37.0-gke.1", "b"), defaults))
    assert judge(workload, of_version("v1.37.0")).denial


@pytest.mark.parametrize(
    ("score", "operator", "value", "fits"),
    [
        ("800", "Gt", "799", True),
        ("800", "Gt", "800", False),
        ("800", "Lt", "801", True),
        ("800", "Lt", "800", False),
        ("800", "Gt", "-1", True),
        ("800", "Gt", "7.5", False),
        ("high", "Gt", "1", False),
        (str(2**63 - 1), "Gt", "1", True),
        (str(2**63), "Gt", "1", False),
    ],
)
def test_a_numeric_toleration_compares_whole_numbers_strictly(judge, score, operator, value, fits):
    workload = app(tolerations=[{"key": "score", "operator": operator, "value": value}])
    result = judge(workload, node("a", taints=[f"score={score}:NoSchedule"]))
    assert result.actions == ({} if fits else {"untolerated-taint": "deny"})
