"""All replicas, their claims and a surge Pod against a quota. tests/cluster/ holds these against the API server."""

import pytest

from tests.unit.placement.building import SPEC, app, limit_range, quota

FAST = "fast.storageclass.storage.k8s.io"
CLAIM = {"storageClassName": "fast", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "10Gi"}}}
DATABASE = app(
    "StatefulSet", replicas=3, spec={"volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": CLAIM}]}
)


def lines(result):
    found = [finding for finding in result.findings if finding.check == "exceeds-quota"]
    return [line for finding in found for line in (finding.message, *finding.advice.split("\n"))]


def test_the_tightest_entry_says_how_many_replicas_fit(judge):
    workload = app("StatefulSet", replicas=5, requests={"cpu": "1", "memory": "1Gi"})
    assert lines(judge(workload, quota({"pods": "4", "requests.memory": "2500Mi", "cpu": "3"}))) == [
        "Only 2 of 5 replicas can be created: they need requests.memory=5Gi, "
        "and ResourceQuota quota allows 2500Mi in all.",
        "Set spec.replicas: 2",
        "Or raise requests.memory in ResourceQuota quota.",
    ]
    assert not lines(judge(workload, quota({"pods": "5", "requests.memory": "5Gi"})))


@pytest.mark.parametrize(
    ("hard", "room"),
    [
        ({"requests.storage": "25Gi"}, 2),
        ({"persistentvolumeclaims": "1"}, 1),
        ({"count/persistentvolumeclaims": "2"}, 2),
        ({f"{FAST}/requests.storage": "10Gi"}, 1),
        ({f"{FAST}/persistentvolumeclaims": "2"}, 2),
    ],
)
def test_each_replica_has_its_own_claims(judge, hard, room):
    assert lines(judge(DATABASE, quota(hard)))[1] == f"Set spec.replicas: {room}"


def test_claims_count_against_no_other_class_and_no_scoped_quota(judge):
    others = {"slow.storageclass.storage.k8s.io/requests.storage": "0", "requests.storage": "30Gi"}
    assert not lines(judge(DATABASE, quota(others)))
    assert not lines(judge(DATABASE, quota({"count/persistentvolumeclaims": "0"}, scopes=["BestEffort"])))


def test_an_ephemeral_volume_is_a_claim_too(judge):
    workload = app("Job", volumes=[{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": CLAIM}}}])
    assert lines(judge(workload, quota({"requests.storage": "5Gi"}))) == [
        "One Pod needs requests.storage=10Gi; ResourceQuota quota allows 5Gi in all.",
        "Raise requests.storage in ResourceQuota quota.",
    ]


def test_a_rollout_that_must_surge_needs_room_for_one_more_pod(judge):
    assert lines(judge(app(replicas=3), quota({"pods": "3"}))) == [
        "A rollout will hang: maxUnavailable comes to 0, 3 replicas and a surge Pod need pods=4, "
        "and ResourceQuota quota allows 3 in all.",
        "Set spec.strategy.rollingUpdate.maxUnavailable: 1",
        "Or raise pods in ResourceQuota quota.",
    ]


@pytest.mark.parametrize(
    ("workload", "pods"),
    [
        (app(replicas=3), 4),
        (app(replicas=4), 4),
        (app(replicas=0), 1),
        (app(replicas=3, spec={"strategy": {"type": "Recreate"}}), 3),
        (app(replicas=3, spec={"strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": "10%"}}}), 3),
        (app("StatefulSet", replicas=3), 3),
        (app("Job", spec={"parallelism": 9}), 1),
    ],
)
def test_what_can_proceed_within_the_quota_is_not_reported(judge, workload, pods):
    assert not lines(judge(workload, quota({"pods": str(pods)})))


@pytest.mark.parametrize(("scope", "deadline"), [("Terminating", 60), ("NotTerminating", None)])
def test_a_scope_takes_only_its_own_pods(judge, scope, deadline):
    none = quota({"pods": "0"}, scopes=[scope])
    assert lines(judge(app("Job", activeDeadlineSeconds=deadline), none))[0] == "ResourceQuota quota allows no Pods."
    assert not lines(judge(app("Job", activeDeadlineSeconds=None if deadline else 60), none))


def test_no_request_is_cut_to_nothing(judge):
    assert lines(judge(app(requests={"cpu": "1"}), quota({"cpu": "0"})))[1:] == ["Raise cpu in ResourceQuota quota."]


def test_a_pods_maximum_demands_a_limit(judge):
    assert lines(judge(app("Job"), limit_range("Pod", max={"cpu": "1"})))[0].endswith("for the Pod, which has none.")


def test_a_ratio_may_be_reached_and_not_passed(judge):
    twice = limit_range(maxLimitRequestRatio={"cpu": "2"})
    assert not lines(judge(app("Job", requests={"cpu": "1"}, limits={"cpu": "2"}), twice))
    result = judge(app("Job", requests={"cpu": "1"}, limits={"cpu": "2001m"}), twice)
    assert lines(result)[1:] == [f'Set {SPEC}.containers[0].resources.limits.cpu: "2"']


def test_a_request_follows_its_limit_down_in_the_same_fix(judge):
    result = judge(app("Job", requests={"cpu": "2"}, limits={"cpu": "2"}), limit_range(max={"cpu": "1"}))
    assert lines(result)[1:] == [f'Set {SPEC}.containers[0].resources.{one}.cpu: "1"' for one in ("limits", "requests")]
