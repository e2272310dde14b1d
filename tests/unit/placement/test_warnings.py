"""The wording of the checks that warn. tests/cluster/ holds their numbers against the real components."""

import pytest

from testbed.objects import ZONE, node
from tests.unit.placement.building import (
    SPEC,
    apart,
    app,
    is_clean,
    karpenter,
    limit_range,
    quota,
    said,
    spread,
    thing,
)

HANGS = "warn rollout-deadlock: A rollout will hang: maxUnavailable comes to 0, and the surge Pod has no room, since"
PORT = {"ports": [{"containerPort": 80, "hostPort": 8080}]}
RESOURCES = f"{SPEC}.containers[0].resources"


def test_replicas_beyond_the_domains_of_an_anti_affinity(judge):
    assert said(judge(app(replicas=5, affinity=apart(ZONE))))[0] == (
        f"warn impossible-spread: Only 3 of 5 replicas can run, since anti-affinity allows one per {ZONE}, "
        "which has 3 values on eligible nodes."
    )


def test_replicas_beyond_the_nodes_for_a_host_port(judge):
    assert said(judge(app(replicas=4, container=PORT), policy={"capacity": "elastic"}))[0] == (
        "warn impossible-spread: Only 3 of 4 replicas can run, unless an autoscaler adds nodes, "
        "since each takes host port 8080 and 3 nodes can run them."
    )


def test_replicas_beyond_the_skew_while_domains_are_too_few(judge):
    assert said(judge(app(replicas=7, topologySpreadConstraints=spread(minDomains=4, maxSkew=2))))[0] == (
        f"warn impossible-spread: Only 6 of 7 replicas can run, since maxSkew is 2, {ZONE} has 3 usable values, "
        "and minDomains is 4."
    )


def test_a_pool_or_a_node_name_lifts_the_ceiling(judge):
    assert is_clean(judge(app(replicas=5, container=PORT), karpenter("spare")))
    assert is_clean(judge(app(replicas=2, affinity=apart(ZONE), nodeName="amd64-a")))


def test_a_surge_pod_with_no_room(judge):
    assert said(judge(app(replicas=2, requests={"cpu": "2"}), node("a"))) == [
        f"{HANGS} its requests let 1 eligible node hold only 2 Pods.",
        "Set spec.strategy.rollingUpdate.maxUnavailable: 1",
    ]


def test_a_surge_pod_that_needs_the_old_pods_claim(judge):
    claim = thing("v1", "PersistentVolumeClaim", "data", spec={"accessModes": ["ReadWriteOncePod"]})
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    assert said(judge(app(volumes=volumes), claim))[0] == f"{HANGS} claim data is ReadWriteOncePod."
    assert is_clean(judge(app(volumes=volumes, spec={"strategy": {"type": "Recreate"}}), claim))


def test_a_daemon_set_that_surges_onto_its_own_host_port(judge):
    strategy = {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}
    assert said(judge(app("DaemonSet", container=PORT, spec={"updateStrategy": strategy}))) == [
        "warn rollout-deadlock: A rollout will hang: maxSurge starts the new Pod beside the old, "
        "which holds host port 8080.",
        "Set spec.updateStrategy.rollingUpdate: {maxSurge: 0, maxUnavailable: 1}",
    ]
    assert is_clean(judge(app("DaemonSet", container=PORT, spec={"updateStrategy": strategy | {"type": "OnDelete"}})))


@pytest.mark.parametrize(
    ("workload", "rule", "fact", "fix"),
    [
        (
            app(requests={"cpu": "2"}),
            limit_range(default={"cpu": "1"}),
            "Container app requests 2 cpu, above the default limit of 1.",
            f'Set {RESOURCES}.limits.cpu: "2"',
        ),
        (
            app(limits={"memory": "2Gi"}),
            limit_range(max={"memory": "1Gi"}),
            "LimitRange limits wants memory limits of at most 1Gi for container app, which has 2Gi.",
            f"Set {RESOURCES}.limits.memory: 1Gi",
        ),
        (
            app(resources={"requests": {"cpu": "500m"}}),
            limit_range(defaultRequest={"cpu": "1"}),
            "With LimitRange defaults the containers request 1 cpu, above the Pod's own request of 500m.",
            f"Set {RESOURCES}.requests.cpu: 500m",
        ),
        (
            app("Job", requests={"cpu": "1500m"}),
            quota({"requests.cpu": "1"}),
            "One Pod needs requests.cpu=1.5; ResourceQuota quota allows 1 in all.",
            f'Set {RESOURCES}.requests.cpu: "1"\nOr raise requests.cpu in ResourceQuota quota.',
        ),
        (
            app(),
            quota({"limits.memory": "1Gi"}),
            "ResourceQuota quota limits limits.memory, so container app must set it.",
            "Set resources.limits.memory there, or give the namespace a LimitRange default.",
        ),
    ],
)
def test_a_pod_that_the_namespace_will_refuse(judge, workload, rule, fact, fix):
    assert said(judge(workload, rule)) == [f"warn exceeds-quota: {fact}", *fix.split("\n")]
