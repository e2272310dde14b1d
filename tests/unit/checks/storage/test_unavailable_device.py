import pytest

from testbed.objects import ZONE
from testbed.storage_objects import device_class, node_selector, resource_claim, resource_slice
from tests.unit.checks.storage.storage_cases import NODES, said, using
from webhook._cluster.snapshot_source import Snapshot
from webhook._model.request import Operation

GPU, NIC = (device_class(name, f'device.driver == "{name}.io" && true') for name in ("gpu", "nic"))
TEMPLATE, SHARED = {"resourceClaimTemplateName": "want"}, {"resourceClaimName": "want"}


def claiming(*entries, **fields):
    return using(resourceClaims=[{"name": f"d{n}", **one} for n, one in enumerate(entries or [TEMPLATE])], **fields)


def ask(count=1, of="gpu", **more):
    return {"deviceClassName": of, "count": count, **more}


def wanting(*requests):
    return resource_claim("want", *requests, is_template=True)


def gpus(devices=2, name="s", **reach):
    pool = reach.pop("pool", None)
    return resource_slice(name, "gpu.io", devices, pool=pool, **(reach or {"nodeName": "a1"}))


def each_device(slice_, **fields):
    slice_["spec"]["devices"] = [device | fields for device in slice_["spec"]["devices"]]
    return slice_


NICS = resource_slice("n", "nic.io", 2, nodeName="a1")
TOO_MANY = "no node has that many."


@pytest.mark.parametrize(
    ("objects", "ending"),
    [
        ([gpus()], "ResourceClaimTemplate want does not exist in namespace default."),
        ([wanting(ask(of="gpus")), gpus()], "names DeviceClass gpus, which does not exist; did you mean gpu?"),
        ([wanting({"firstAvailable": [ask(), ask(of="tpu-v9")]}), gpus()], "tpu-v9, which does not exist."),
        ([wanting(ask())], "want asks for 1 device of class gpu, and no ResourceSlice offers one."),
        ([wanting(ask()), NICS], "no ResourceSlice offers one."),
        ([wanting(ask(2)), gpus()], None),
        ([wanting(ask(3)), gpus(), NICS], f"asks for 3 devices of class gpu, and {TOO_MANY}"),
        ([wanting(ask(3)), gpus(), gpus(1, "t", nodeName="a2")], TOO_MANY),
        ([wanting(ask(3)), gpus(), gpus(1, "t", allNodes=True)], None),
        ([wanting(ask(2), ask()), gpus()], f"1 device of class gpu besides the Pod's other 2, and {TOO_MANY}"),
        ([wanting(ask(2), ask()), gpus(), NICS], TOO_MANY),
        ([wanting(ask(2), ask(2, "nic")), gpus(), NICS], None),
        ([wanting(ask(2), ask(2, adminAccess=True)), gpus()], None),
        ([wanting(ask(2, adminAccess=True), ask(2)), gpus()], None),
        ([wanting({"firstAvailable": [ask(3), ask(2)]}), gpus()], None),
        ([wanting({"firstAvailable": [ask(3), ask(1)]}, ask()), gpus()], None),
        ([wanting({"firstAvailable": [ask(), ask(1, "nic")]}, ask(2)), gpus(), NICS], None),
        (
            [wanting({"firstAvailable": [ask(33), ask(1, "nic")]}), gpus(40)],
            f"or 1 device of class nic, and {TOO_MANY}",
        ),
        ([wanting({"deviceClassName": "gpu", "allocationMode": "All"}), gpus(1)], None),
        ([wanting(ask(32)), gpus(40)], None),
        ([wanting(ask(30), ask(3)), gpus(40)], "asks for 33 devices, and a claim holds at most 32."),
        ([wanting(ask()), gpus(nodeName="b1")], "the Pod cannot use the nodes that have enough."),
        ([wanting(ask()), gpus(nodeSelector=node_selector(ZONE, "b"))], "the nodes that have enough."),
        ([wanting(ask()), each_device(gpus(perDeviceNodeSelection=True), nodeName="b1")], "nodes that have enough."),
        ([wanting(ask(), ask(1, "nic")), gpus(nodeName="a2"), NICS], "the nodes that have enough."),
        ([wanting(ask(3)), each_device(gpus(), allowMultipleAllocations=True)], None),
        ([wanting(ask(3)), gpus(pool={"resourceSliceCount": 2})], None),
        ([wanting(ask(3)), gpus(9, "old", pool={"name": "s"}), gpus(pool={"generation": 2})], TOO_MANY),
    ],
)
def test_what_a_claim_can_get(judge, objects, ending):
    found = said(judge(claiming(zone="a"), GPU, NIC, *objects))

    assert [line.startswith("warn unavailable-device") for line in found] == [True] * bool(ending)
    assert "".join(found).endswith(ending or "")


@pytest.mark.parametrize("expression", ['device.driver == "x" && false || true', 'device.driver != "x"', "true"])
def test_a_class_whose_driver_is_not_plain_may_select_any_device(judge, expression):
    objects = [device_class("gpu", expression), gpus(), NICS]

    assert said(judge(claiming(), wanting(ask(4)), *objects)) == []
    assert said(judge(claiming(), wanting(ask(5)), *objects))


def test_the_older_form_of_requests_and_devices(judge):
    older = wanting(ask())
    older["spec"]["spec"]["devices"]["requests"] = [ask(3)]

    assert said(judge(claiming(), older, GPU, gpus()))[0].endswith(TOO_MANY)
    assert said(judge(claiming(), older, GPU, each_device(gpus(), basic={"allowMultipleAllocations": True}))) == []


def test_a_template_named_twice_takes_twice_and_a_claim_does_not(judge):
    assert said(judge(claiming(TEMPLATE, TEMPLATE), wanting(ask(2)), GPU, gpus()))
    assert said(judge(claiming(SHARED, SHARED), resource_claim("want", ask(2)), GPU, gpus())) == []


def test_an_allocated_claim_ties_its_pods(judge):
    allocated = resource_claim("want", ask()) | {"status": {"allocation": {"nodeSelector": node_selector(ZONE, "b")}}}

    assert said(judge(claiming(SHARED, replicas=256), allocated)) == []
    assert said(judge(claiming(SHARED, zone="a"), allocated))[0].endswith("on nodes that the Pod cannot use.")
    assert said(judge(claiming(SHARED, replicas=257), allocated))[0].endswith("can serve at most 256 Pods.")
    assert said(judge(claiming(replicas=257), wanting(ask()), GPU, gpus())) == []


def test_a_pod_with_no_node_hears_of_devices_that_are_nowhere(judge):
    objects = [claiming(zone="c"), wanting(ask()), GPU]

    assert list(judge(*objects).actions) == ["no-matching-node", "unavailable-device"]
    assert list(judge(*objects, gpus()).actions) == ["no-matching-node"]


def test_nodes_that_may_come(judge):
    objects = [claiming(), wanting(ask()), GPU]

    assert said(judge(*objects, policy={"nodePools": [{"name": "gpus"}]})) == []
    assert said(judge(*objects, policy={"capacity": "elastic"}))[0].endswith(", unless an autoscaler adds a node.")


def test_node_name_skips_allocation_but_a_running_pod_has_its_devices(judge):
    objects = [claiming(kind="Pod", nodeName="a1"), wanting(ask()), GPU, gpus()]

    assert said(judge(*objects))[0].endswith("which nodeName skips.")
    assert said(judge(*objects, operation=Operation.AUDIT)) == []
    assert said(judge(claiming(kind="Pod"), GPU, operation=Operation.AUDIT))


@pytest.mark.parametrize(
    ("known", "lacking"),
    [([], "resourceclaimtemplates"), ([wanting(ask())], "deviceclasses"), ([wanting(ask()), GPU], "resourceslices")],
)
def test_what_cannot_be_read_is_not_absent(judge, known, lacking):
    assert judge(claiming(), cluster=Snapshot([*NODES, *known])).warnings == [
        f"unavailable-device: ResourceClaimTemplate want went unchecked: the cluster state has no {lacking}."
    ]
