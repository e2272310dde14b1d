"""Disruption budgets: willrun warns exactly where the real eviction API then refuses."""

import pytest

from testbed.objects import template, workload
from testbed.pod_status import mark_ready
from webhook._cluster.api import ApiError


def budget(name="web", selector=None, **spec):
    selector = {"matchLabels": selector or {"app": "web"}}
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": name},
        "spec": {"selector": selector, **spec},
    }


def budget_warnings(result):
    return [warning for warning in result.warnings if warning.startswith("blocking-disruption-budget")]


def can_evict_when_healthy(cluster, replicas):
    pods = cluster.wait_for(lambda: len(found := cluster.items("Pod")) == replicas and found)
    for pod in pods:
        mark_ready(cluster, pod)
    budgets = "PodDisruptionBudget"
    cluster.wait_for(lambda: any(one["status"]["currentHealthy"] == replicas for one in cluster.items(budgets)))
    name = pods[0]["metadata"]["name"]
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    try:
        cluster.api.request("POST", cluster.path("Pod", name) + "/eviction", body=eviction)
    except ApiError as error:
        if error.status not in (429, 500):
            raise
        return False
    return True


@pytest.mark.parametrize("budget_first", [True, False])
@pytest.mark.parametrize(
    ("replicas", "spec", "arithmetic"),
    [
        (1, {"minAvailable": 1}, "has 1 replica, and minAvailable 1 allows 0 evictions"),
        (2, {"minAvailable": 1}, None),
        (3, {"minAvailable": "75%"}, "has 3 replicas, and minAvailable 75% rounds up to 3, which allows 0 evictions"),
        (4, {"minAvailable": "75%"}, None),
        (2, {"maxUnavailable": "0%"}, "has 2 replicas, and maxUnavailable 0% allows 0 evictions"),
        (1, {"maxUnavailable": "1%"}, None),
    ],
)
def test_whichever_arrives_second_gets_the_warning(cluster, image, budget_first, replicas, spec, arithmetic):
    pair = [budget(**spec), workload("Deployment", "web", image.name, replicas=replicas)]

    first, second = (budget_warnings(cluster.apply(obj)) for obj in (pair if budget_first else reversed(pair)))

    assert first == []
    assert [arithmetic in warning for warning in second] == ([True] if arithmetic else [])
    assert can_evict_when_healthy(cluster, replicas) is not bool(arithmetic)


def test_workloads_that_share_a_budget_are_added_up(cluster, image):
    def member(name):
        manifest = workload("Deployment", name, image.name)
        template(manifest)["metadata"]["labels"]["tier"] = "front"
        return manifest

    cluster.apply(member("blue"))
    assert budget_warnings(cluster.apply(budget(selector={"tier": "front"}, minAvailable=1)))

    assert budget_warnings(cluster.apply(member("green"))) == []
    assert can_evict_when_healthy(cluster, 2)


def test_two_budgets_on_one_pod_block_its_eviction(cluster, image):
    cluster.apply([workload("Deployment", "web", image.name, replicas=3), budget("first", maxUnavailable=1)])

    [warning] = budget_warnings(cluster.apply(budget("second", maxUnavailable=2)))

    assert "The Pods of Deployment web are under 2 disruption budgets, first and second" in warning
    assert budget_warnings(cluster.kubectl("label", "deployment/web", "a=b")) == [warning]
    assert not can_evict_when_healthy(cluster, 3)
