import pytest

from testbed.objects import node
from tests.unit.placement.building import SPEC, Refusing, app, is_clean, said, thing
from webhook._cluster.snapshot_source import Snapshot
from webhook._model.kinds import LEASE, POD

VOLCANO = app(schedulerName="volcano")
BOUND = app("Pod", namespace="other", schedulerName="volcano", nodeName="a")


def lease(name):
    return thing("coordination.k8s.io/v1", "Lease", name)


def test_a_scheduler_with_no_lease_and_no_bound_pod_is_warned_of(judge):
    waiting, others = app("Pod", schedulerName="volcano"), app("Pod", namespace="other", nodeName="a")
    assert said(judge(VOLCANO, lease("yunikorn"), waiting, others)) == [
        "warn unknown-scheduler: Scheduler volcano has bound no Pod here and holds no Lease, "
        "so nothing may ever place this Pod.",
        f"Remove {SPEC}.schedulerName",
        "Or install volcano.",
    ]


@pytest.mark.parametrize("sign", [lease("volcano"), BOUND])
def test_either_sign_will_do(judge, sign):
    assert is_clean(judge(VOLCANO, sign))


@pytest.mark.parametrize("name", ["default-schedular", "Default-Scheduler", "default", "kube-scheduler"])
def test_a_slip_for_the_default_scheduler_is_named_even_in_a_snapshot(judge, name):
    expected = [
        f"warn unknown-scheduler: No scheduler is known by the name {name}; "
        "the default one is called default-scheduler.",
        f"Remove {SPEC}.schedulerName",
    ]
    assert said(judge(app(schedulerName=name), lease("kube-scheduler"))) == expected
    assert judge(app(schedulerName=name), cluster=Snapshot([node("a")])).actions == {"unknown-scheduler": "warn"}


def test_a_snapshot_says_nothing_of_other_schedulers(judge):
    result = judge(app(schedulerName="custom-scheduler"), cluster=Snapshot([node("a")]))
    assert not result.findings
    assert not [entry for entry in result.judgement.unchecked if entry.check == "unknown-scheduler"]


def test_without_the_right_to_leases_a_bound_pod_still_settles_it(judge):
    assert is_clean(judge(VOLCANO, cluster=Refusing(LEASE, node("a"), BOUND)))
    result = judge(VOLCANO, cluster=Refusing(LEASE, node("a")))
    assert not result.findings
    assert [entry.check for entry in result.judgement.unchecked] == ["unknown-scheduler"]


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"schedulerName": "default-scheduler"},
        {"schedulerName": "gke.io/optimize-utilization-scheduler"},
        {"schedulerName": "volcano", "nodeName": "a"},
    ],
)
def test_nothing_is_looked_up_where_no_other_scheduler_is_needed(judge, fields):
    assert is_clean(judge(app(**fields), cluster=Refusing(POD, node("a"))))
