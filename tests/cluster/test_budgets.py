"""Disruption budgets: willrun warns exactly where the real eviction API then refuses."""

import threading
import time

import pytest

from testbed.objects import template, workload
from testbed.pod_status import mark_ready
from webhook._cluster.api import Api, ApiError
from webhook._cluster.live import LiveCluster
from webhook._engine.engine import Engine
from webhook._facts.queries import List
from webhook._model import kinds
from webhook._model.findings import CheckId
from webhook._model.request import Operation, Request
from webhook._policy.schema import Policy

SKIP = {"willrun.dev/skip": "true"}
ONLY_BUDGETS = Policy.model_validate(
    {
        "rehearse": False,
        "checks": {check: "off" for check in CheckId if check is not CheckId.BLOCKING_DISRUPTION_BUDGET},
    }
)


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


def test_a_budget_with_neither_field_blocks(cluster, image):
    cluster.apply(workload("Deployment", "web", image.name, replicas=2))

    [warning] = budget_warnings(cluster.apply(budget()))

    assert "has 2 replicas, and a budget with neither minAvailable nor maxUnavailable allows 0 evictions" in warning
    assert not can_evict_when_healthy(cluster, 2)


@pytest.mark.parametrize(
    ("spec", "budget_first", "blocks"),
    [({"maxUnavailable": 1}, True, True), ({"minAvailable": "10%"}, False, True), ({"minAvailable": 1}, False, False)],
)
def test_a_job_works_only_under_a_whole_number(cluster, image, spec, budget_first, blocks):
    pair = [budget(**spec), workload("Job", "web", image.name, spec={"parallelism": 2})]

    first, second = (budget_warnings(cluster.apply(obj)) for obj in (pair if budget_first else reversed(pair)))

    assert first == []
    assert ["selects the Pods of Job web, which has none" in warning for warning in second] == [True] * blocks
    if blocks:
        pods = cluster.wait_for(lambda: cluster.items("Pod"))
        mark_ready(cluster, pods[0])
        cluster.wait_for(lambda: "SyncFailed" in str(cluster.get("PodDisruptionBudget", "web")["status"]))
        assert cluster.get("PodDisruptionBudget", "web")["status"]["disruptionsAllowed"] == 0
    else:
        assert can_evict_when_healthy(cluster, 2)


class Calls:
    """An engine on the real API server, and the lists that it makes there."""

    def __init__(self, cluster, monkeypatch):
        api = Api.connect(str(cluster.kubeconfig))
        source = LiveCluster(api)
        source.load()
        self.engine = Engine(source, None, lambda: ONLY_BUDGETS, "willrun-system")
        self.lists = []
        self.is_open = threading.Event()
        self.is_open.set()
        request = api.request

        def counted(method, path, query=None, *args, **keywords):
            if query:
                self.is_open.wait(30)
            answer = request(method, path, query, *args, **keywords)
            if query:
                self.lists.append((path.rpartition("/")[2], len(answer["items"])))
            return answer

        monkeypatch.setattr(api, "request", counted)

    def begin(self, obj, operation=Operation.CREATE, **request):
        return self.engine.begin_validation(Request(operation, obj, **request), time.monotonic() + 60)


@pytest.fixture
def crowded(control_plane, namespace):
    """Twelve Deployments, each with a blocking budget and three old ReplicaSets."""
    cluster = control_plane.cluster.in_namespace(namespace)
    for name in (f"web-{number}" for number in range(12)):
        cluster.create(workload("Deployment", name, "app:1", labels=SKIP, spec={"paused": True}))
        cluster.create(budget(name, {"app": name}, minAvailable=1))
        for revision in "abc":
            labels = SKIP | {"pod-template-hash": revision}
            cluster.create(workload("ReplicaSet", f"{name}-{revision}", "app:1", replicas=0, labels=labels))
    return cluster


def test_lists_grow_neither_with_the_history_nor_with_the_workloads_judged(crowded, monkeypatch):
    calls, user = Calls(crowded, monkeypatch), {"username": "someone"}
    review = {"namespace": crowded.namespace, "user": user}
    nothing_else = [("cronjobs", 0), ("daemonsets", 0), ("jobs", 0)]

    assert not calls.begin(budget("web-0", {"app": "web-0"}, maxUnavailable=1), **review).result().verdicts
    assert sorted(calls.lists) == nothing_else

    calls.lists.clear()
    blocking = budget("web-0", {"app": "web-0"}, minAvailable=1)
    assert calls.begin(blocking, **review).result().verdicts
    assert sorted(calls.lists) == sorted([*nothing_else, ("deployments", 12), ("replicasets", 0), ("statefulsets", 0)])

    calls.lists.clear()
    calls.is_open.clear()
    burst = [calls.begin(blocking, **review) for _ in range(20)]
    for pending in burst:
        pending.evaluate()
    unrelated = calls.engine.facts(time.monotonic() + 10)
    assert unrelated.settle(lambda: unrelated.get(kinds.CONFIG_MAP, crowded.namespace, "absent")) is None
    calls.is_open.set()
    assert all(pending.result().verdicts for pending in burst)
    assert calls.lists.count(("deployments", 12)) <= 4

    calls.lists.clear()
    for stored in crowded.items("Deployment"):
        assert calls.begin(stored, Operation.AUDIT, heeds_bypasses=False).result().verdicts
    assert sorted(calls.lists) == [("daemonsets", 0), ("deployments", 12), ("replicasets", 0), ("statefulsets", 0)]


def test_a_list_gives_up_at_its_bound(crowded, monkeypatch):
    monkeypatch.setattr("webhook._cluster.api.PAGE_SIZE", 5)
    calls = Calls(crowded, monkeypatch)
    facts = calls.engine.facts(time.monotonic() + 30)

    def at_most(most):
        return facts.settle(lambda: facts.list(List(kinds.DEPLOYMENT, crowded.namespace, most=most)))

    assert at_most(11).detail == "there are too many deployments to read"
    assert calls.lists == [("deployments", 5)]
    assert len(at_most(12)) == 12
