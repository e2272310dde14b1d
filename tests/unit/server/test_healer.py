"""What healing keeps and costs. tests/cluster/test_healing.py has it at work."""

from types import SimpleNamespace

import pytest

from testbed.objects import workload
from webhook._policy.schema import Policy
from webhook._server.healing import Healer, Unschedulable


def pod(name, reason="Unschedulable"):
    obj = workload("Pod", name, "app:1") | {"status": {"conditions": [{"type": "PodScheduled", "reason": reason}]}}
    obj["metadata"]["uid"] = name
    return obj


def sweep(store, settled=()):
    seen = []
    store.for_each_due(lambda one: seen.append(one["metadata"]["name"]) or seen[-1] in settled)
    return seen


def test_only_a_pod_that_was_turned_down_and_may_still_need_us_is_kept():
    store = Unschedulable()
    store.replace([pod("a"), pod("gated", "SchedulingGated"), pod("b"), pod("gone")])
    store.delete(pod("gone"))

    assert (sweep(store, settled=["a"]), sweep(store)) == (["a", "b"], [])
    store.make_all_due()
    assert sweep(store) == ["b"]
    store.put(pod("b"))
    assert sweep(store) == ["b"]


def test_a_pod_that_cannot_be_judged_holds_up_no_other():
    store = Unschedulable()
    store.replace([pod("bad"), pod("good")])

    with pytest.raises(KeyError):
        store.for_each_due(lambda one: one["no such field"])

    assert sweep(store) == ["good"]


def test_without_the_right_it_asks_once_and_neither_lists_nor_logs(caplog):
    asked = []
    api = SimpleNamespace(request=lambda method, path, body: asked.append(path) or {"status": {"allowed": False}})
    healer = Healer(api, None, Policy, "own", None, None)

    for _ in range(3):
        healer.heal_due()

    assert (asked, caplog.records) == (["/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"], [])
