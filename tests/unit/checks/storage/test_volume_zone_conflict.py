import pytest

from testbed.objects import ZONE, node, workload
from testbed.storage_objects import claim, claim_spec, node_selector, storage_class, volume
from tests.unit.checks.storage.storage_cases import NODES, bound, said, stateful, stored, using
from webhook._cluster.snapshot_source import Snapshot

DEFAULT = storage_class("standard", is_default=True)


def test_claims_that_name_their_volumes_count_before_they_are_bound(judge):
    objects = [one for zone in "ab" for one in (claim(zone, volumeName=zone), volume(zone, zone=zone))]

    assert said(judge(using("a", "b"), *objects)) == [
        f"deny volume-zone-conflict: The volume of claim b ({ZONE}=b) contradicts the volume of claim a ({ZONE}=a)."
    ]
    assert judge(using(claim_spec(volumeName="b"), zone="a"), *objects).actions == {"volume-zone-conflict": "deny"}
    assert said(judge(using("a", zone="a"), *objects)) == []


def test_a_stateful_set_is_denied_only_if_no_replica_can_start(judge):
    objects = [DEFAULT, *bound("data-web-0", "a"), *bound("data-web-1", "a"), *bound("data-web-2", "b")]
    fact = f"volume-zone-conflict: The volume of claim data-web-0 ({ZONE}=a) contradicts nodeSelector {ZONE}=b."

    assert said(judge(stateful(replicas=2, zone="b"), *objects)) == [f"deny {fact}"]
    assert said(judge(stateful(replicas=4, zone="b"), *objects)) == [
        f"warn {fact} That holds up 2 of 4 replicas: web-0 and web-1."
    ]
    assert said(judge(stateful(replicas=0, zone="b"), *objects)) == [f"warn {fact}"]
    assert said(judge(stateful(replicas=2, start=2, zone="b"), *objects)) == []
    assert said(judge(stateful(replicas=3), *objects)) == []


def test_a_claim_that_is_being_deleted_will_be_made_anew(judge):
    earlier, its_volume = bound("data-web-0", "a")

    assert said(judge(stateful(zone="b"), DEFAULT, stored(earlier, "Bound", deletionTimestamp="x"), its_volume)) == []


@pytest.mark.parametrize(
    ("settings", "action", "ending"),
    [
        ({}, "deny", "matches none of the 3 nodes."),
        ({"policy": {"capacity": "elastic"}}, "warn", "Nodes that an autoscaler may add could not be seen."),
        ({"nodes": [*NODES, node("c1", labels={ZONE: "c"}, taints=["x:NoSchedule"])]}, "warn", "does not tolerate."),
        ({"policy": {"nodePools": [{"name": "more", "labels": {ZONE: "c"}}]}}, None, ""),
    ],
)
def test_a_zone_without_a_usable_node(judge, settings, action, ending):
    found = said(judge(stateful(), *bound("data-web-0", "c"), **settings))

    assert [(line[:4], line.endswith(ending)) for line in found] == [(action, True)] * bool(action)


def test_an_older_zone_label_stands_for_the_newer(judge):
    affinity = {"required": node_selector("failure-domain.beta.kubernetes.io/zone", "a")}

    assert said(judge(stateful(), *bound("data-web-0", nodeAffinity=affinity))) == []


def test_claims_that_cannot_be_read_are_not_absent(judge):
    result = judge(stateful(zone="a", storageClassName="b"), cluster=Snapshot([*NODES, storage_class("b", zones="b")]))

    assert result.actions == {}
    assert [entry.check for entry in result.judgement.unchecked] == ["volume-zone-conflict", "unbindable-claim"]


def test_a_term_of_fields_alone_does_not_hold_a_volume(judge):
    terms = [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["gone"]}]}]

    assert said(judge(using("data"), *bound("data", nodeAffinity={"required": {"nodeSelectorTerms": terms}}))) == []


def test_no_edit_moves_a_pod_whose_other_claims_may_not_follow(judge):
    objects = [*bound("data", "b"), DEFAULT]

    assert judge(using("data", zone="a"), *objects).findings[0].advice.startswith("Set spec.")
    assert judge(using("data", claim_spec(), zone="a"), *objects).findings[0].advice.startswith("Use claims whose")


def test_a_fix_that_moves_every_replica_to_the_volumes_node_shares_its_room_among_them(judge):
    nodes = [node("large", labels={ZONE: "b"}, allocatable={"memory": "64Gi"}), node("small", labels={ZONE: "a"})]
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    asking = {"resources": {"requests": {"memory": "20Gi"}}}
    web = workload(
        "ReplicaSet", "web", "app:1", replicas=3, container=asking, nodeSelector={ZONE: "b"}, volumes=volumes
    )

    (finding,) = judge(web, *bound("data", "a"), nodes=nodes).findings

    assert finding.advice.splitlines()[1] == "Set spec.template.spec.containers[0].resources.requests.memory: 5461Mi"
