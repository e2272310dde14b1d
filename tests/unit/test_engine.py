"""What may be denied, and how unknowns and bugs are kept from denying."""

import time
from concurrent.futures import Future
from dataclasses import replace
from threading import Semaphore

import pytest

from testbed.objects import pod_spec, standard_nodes, template, workload
from webhook._checks.catalogue import CHECKS
from webhook._cluster.snapshot import Snapshot
from webhook._engine import engine
from webhook._facts.facts import MAX_LOOKUPS, Facts
from webhook._facts.queries import Get, IsCurrent, answered
from webhook._model import kinds
from webhook._model.findings import CheckId
from webhook._model.knowledge import Cause, Unknown

GPU = {"pool": "gpu"}
DOWN = Unknown(Cause.UNREACHABLE, "the API server is away")


class Faulty(Snapshot):
    """Fails the queries that `fails` picks."""

    def __init__(self, fails):
        super().__init__(standard_nodes())
        self._fails = fails

    def recall(self, query):
        return (DOWN,) if self._fails(query) else super().recall(query)


def test_the_catalogue_has_every_check_once_in_order_and_explained():
    assert [check.id for check in CHECKS] == list(CheckId)
    assert all(check.summary and check.denies_when and check.false_alarms and check.details for check in CHECKS)


def test_a_bug_in_one_check_is_unknown_and_the_others_still_run(judge, monkeypatch):
    broken = tuple(replace(c, run=lambda case: 1 / 0) if c.id == "untolerated-taint" else c for c in CHECKS)
    monkeypatch.setattr(engine, "CHECKS", broken)

    assert judge(workload("Pod", "web", "app:1", nodeSelector=GPU)).warnings == [
        "untolerated-taint: the workload went unchecked: willrun ran into a bug of its own, and has logged it."
    ]
    assert judge(workload("Pod", "web", "App", nodeSelector=GPU)).actions == {"invalid-image-name": "deny"}


@pytest.mark.parametrize(
    "fails",
    [
        lambda query: isinstance(query, IsCurrent),
        lambda query: query.kind is kinds.NODE_POOL,
        lambda query: query.kind is kinds.NAMESPACE,
    ],
    ids=["the watch is behind", "pools are unknown", "the namespace is unknown"],
)
def test_not_even_the_policy_denies_on_an_unknown(judge, fails):
    policy = {"checks": dict.fromkeys(CheckId, "deny")}

    result = judge(workload("Pod", "web", "app:1", nodeSelector=GPU), cluster=Faulty(fails), policy=policy)

    assert result.denial is None
    assert result.warnings[0].endswith("placement went unchecked: the API server is away.")


def test_an_update_that_may_be_a_rollback_is_not_denied(judge):
    old, new = workload("Deployment", "web", "app:1"), workload("Deployment", "web", "app:1", nodeSelector=GPU)

    assert judge(new, old=old).actions == {"untolerated-taint": "deny"}
    unknown_revisions = Faulty(lambda query: query.kind is kinds.REPLICA_SET)
    assert judge(new, old=old, cluster=unknown_revisions).actions == {"untolerated-taint": "warn"}


def test_fixing_one_placement_fault_is_not_denied_for_the_next(judge):
    old = workload("Deployment", "web", "app:1", nodeSelector={"pool": "gpuu"})

    assert judge(workload("Deployment", "web", "app:1", nodeSelector=GPU), old=old).actions == {
        "untolerated-taint": "warn"
    }


@pytest.mark.parametrize(
    "metadata",
    [
        {"deletionTimestamp": "2030-01-01T00:00:00Z"},
        {"namespace": "kube-system"},
        {"namespace": "willrun-system"},
        {"labels": {"willrun.dev/skip": "true"}},
    ],
)
def test_some_objects_are_not_judged_at_all(judge, metadata):
    manifest = workload("Deployment", "web", "app:1", nodeSelector=GPU)
    manifest["metadata"] |= metadata

    assert judge(manifest).findings == []


def test_a_kind_of_another_group_is_not_a_workload(judge):
    manifest = workload("Job", "web", "app:1", nodeSelector=GPU) | {"apiVersion": "batch.volcano.sh/v1alpha1"}

    assert judge(manifest).findings == []


@pytest.mark.parametrize(
    ("labels", "policy", "actions"),
    [
        ({}, {"checks": {"untolerated-taint": "deny"}}, {"untolerated-taint": "warn"}),
        ({"willrun.dev/skip": "true"}, {}, {}),
        ({}, {"exemptions": [{"names": ["web"]}]}, {}),
    ],
)
def test_a_controllers_pod_is_never_denied_and_shares_its_owners_exemptions(judge, labels, policy, actions):
    owner = workload("StatefulSet", "web", "app:1", labels=labels, nodeSelector=GPU)
    pod = {"apiVersion": "v1", "kind": "Pod", **template(owner)}
    reference = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "web", "uid": "1", "controller": True}
    pod["metadata"] = {"name": "web-0", "ownerReferences": [reference]}

    assert judge(pod, owner, policy=policy).actions == actions


def test_a_denial_lists_ten_findings_and_counts_the_rest(judge):
    manifest = workload("Pod", "web", "app:1")
    pod_spec(manifest)["containers"] = [{"name": f"c{n}", "image": f"App{n}"} for n in range(500)]

    lines = judge(manifest).denial.splitlines()

    assert (len(lines), lines[-2]) == (23, "  And 490 more findings.")


class Source:
    """Has nothing cached but `cached`, and answers with `answer`, or never."""

    def __init__(self, answer=None, cached=None):
        self.asked, self._answer, self._cached = [], answer, cached

    def recall(self, query):
        return self._cached

    def ask(self, query, deadline):
        self.asked.append(query)
        return answered(self._answer(query)) if self._answer else Future()


def facts_from(source, *, strict=True, seconds=60, patience=1):
    return Facts(source, source, time.monotonic() + seconds, strict=strict, patience=Semaphore(patience))


@pytest.mark.parametrize(("strict", "answer"), [(True, {"kind": "Secret"}), (False, None)])
def test_absent_is_confirmed_before_it_can_deny(strict, answer):
    facts = facts_from(Source(lambda query: {"kind": "Secret"}, cached=(None,)), strict=strict)

    assert facts.settle(lambda: facts.get(kinds.SECRET, "shop", "db")) == answer


@pytest.mark.parametrize("limits", [{"seconds": 0.05}, {"patience": 0}])
def test_look_ups_start_together_and_end_as_unknown_when_time_or_threads_run_out(limits):
    source = Source()
    facts = facts_from(source, **limits)

    answers = facts.settle(lambda: [facts.get(kinds.SECRET, "shop", name) for name in "abab"])

    assert source.asked == [Get(kinds.SECRET, "shop", "a"), Get(kinds.SECRET, "shop", "b")]
    assert {answer.cause for answer in answers} == {Cause.TIMEOUT}


def test_one_workload_cannot_flood_the_api_server():
    source = Source(lambda query: None)
    facts = facts_from(source)

    answers = facts.settle(lambda: [facts.get(kinds.SECRET, "shop", f"s{n}") for n in range(5000)])

    assert len(source.asked) == MAX_LOOKUPS
    assert answers[-1].cause is Cause.OVERLOADED
