import pytest

from testbed.differential.fixes import apply_fix
from testbed.storage_objects import claim, csi_driver, node_selector, storage_class, volume
from tests.unit.checks.storage.storage_cases import NODES, bound, said, using

DISK = [*bound("data", "a"), csi_driver()]
NEW_DISK = [claim("data"), storage_class("standard", is_default=True), csi_driver(attachRequired=True)]
BESIDE = {"podAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": []}}


def rolling(replicas=1, **limits):
    return using("data", replicas=replicas, spec={"strategy": {"rollingUpdate": limits}})


def test_the_old_pod_holds_the_disk_and_the_edit_cures(judge):
    result = judge(rolling(), *DISK)

    assert said(result) == [
        "warn rollout-deadlock: A rollout will hang when a new Pod lands on another node: claim data is a "
        "ReadWriteOnce disk, and an old Pod holds it until the new one is ready."
    ]
    assert said(judge(apply_fix(rolling(), [result.findings[0].advice]), *DISK)) == []


@pytest.mark.parametrize(
    ("manifest", "objects", "hangs"),
    [
        (rolling(), NEW_DISK, True),
        (rolling(2, maxUnavailable=1), DISK, True),
        (rolling(maxUnavailable=1), DISK, False),
        (rolling(maxSurge=0), DISK, False),
        (rolling(), [*bound("data", "b"), csi_driver()], False),
        (rolling(), [*bound("data", "a"), csi_driver(attachRequired=False)], False),
        (rolling(), bound("data", "a"), False),
        (rolling(), [*bound("data", "a"), csi_driver() | {"spec": None}], False),
        (rolling(), [*bound("data", "a", ["ReadWriteMany"]), csi_driver()], False),
        (rolling(), [DISK[0], volume("pv-data", modes=["ReadWriteOnce", "ReadWriteMany"]), csi_driver()], False),
        (rolling(), [*NEW_DISK, volume("pv", storageClassName="standard", zone="b")], False),
        (using("data", spec={}, affinity=BESIDE), DISK, False),
        (using("data", spec={}, container={"volumeMounts": []}), DISK, False),
        (using(claim("x")["spec"], spec={}), NEW_DISK, False),
        (rolling(), [*bound("data", nodeAffinity={"required": node_selector("x", "y", operator="NotIn")})], False),
    ],
)
def test_when_two_nodes_may_want_the_disk(judge, manifest, objects, hangs):
    assert list(judge(manifest, *objects).actions) == ["rollout-deadlock"] * hangs


def test_a_new_disk_is_tied_to_a_node_where_each_zone_has_one(judge):
    assert said(judge(rolling(), *NEW_DISK, nodes=NODES[1:])) == []
