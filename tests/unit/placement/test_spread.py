"""Which rules limit a workload's replicas. The standard cluster has three open nodes, one in each zone."""

import pytest

from testbed.objects import ZONE, node
from tests.unit.placement.building import apart, app, container, is_clean, said, spread

PORTS = [{"containerPort": 80, "hostPort": 8080}]


def replicas(count, **fields):
    return app("StatefulSet", replicas=count, **fields)


@pytest.mark.parametrize(
    ("fields", "applies"),
    [
        ({"namespaces": ["default"]}, True),
        ({"namespaces": ["other"]}, False),
        ({"namespaceSelector": {}}, True),
        ({"namespaceSelector": {"matchLabels": {"team": "a"}}}, False),
        ({"namespaceSelector": {"matchLabels": {"team": "a"}}, "namespaces": ["default"]}, True),
        ({"mismatchLabelKeys": ["app"]}, False),
    ],
)
def test_anti_affinity_counts_only_where_it_covers_the_workloads_own_pods(judge, fields, applies):
    assert bool(judge(replicas(4, affinity=apart(ZONE, **fields))).findings) is applies


def test_a_host_port_allows_one_pod_a_node_while_its_container_runs(judge):
    assert is_clean(judge(replicas(3, container={"ports": PORTS})))
    assert is_clean(judge(replicas(4, container={"ports": [{"containerPort": 80}]})))
    assert is_clean(judge(replicas(4, initContainers=[container("setup", None, ports=PORTS)])))
    assert judge(replicas(4, initContainers=[container("proxy", None, ports=PORTS, restartPolicy="Always")])).findings


def test_a_spread_counts_the_domains_that_the_selector_allows(judge):
    assert is_clean(judge(replicas(4, nodeSelector={ZONE: "zone-a"}, topologySpreadConstraints=spread())))
    ignoring = replicas(4, nodeSelector={ZONE: "zone-a"}, topologySpreadConstraints=spread(nodeAffinityPolicy="Ignore"))
    assert said(judge(ignoring))[0].endswith("has 1 usable value, and others count that cannot take a Pod.")


def test_a_domain_of_only_tainted_nodes_holds_the_spread_back(judge):
    nodes = node("a", labels={ZONE: "a"}), node("b", labels={ZONE: "b"}, taints=["x:NoSchedule"])
    assert "Only 1 of 2" in said(judge(replicas(2, topologySpreadConstraints=spread()), *nodes))[0]
    assert is_clean(judge(replicas(2, topologySpreadConstraints=spread(nodeTaintsPolicy="Honor")), *nodes))
