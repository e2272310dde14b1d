"""Refusals in the API server's own words. tests/cluster/test_rehearsal.py provokes the main ones for real."""

import copy

import orjson
import pytest

from testbed.objects import standard_nodes, workload
from tests.unit.conftest import ALL_LISTED
from webhook._cluster.snapshot_source import Snapshot
from webhook._facts.dry_runs import NOT_PERMITTED, DryRun, Refusal, Rehearse
from webhook._facts.queries import answered
from webhook._model.knowledge import Unknown
from webhook._model.request import Operation

GPU = {"pool": "gpu"}
SECURITY = 'pods "web-x" is forbidden: violates PodSecurity "baseline:latest": privileged (container "app" must not)'
USED_UP = 'pods "web-x" is forbidden: exceeded quota: all, requested: pods=1, used: pods=2, limited: pods=2'
LIMITS = {"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "limits"}, "spec": {"limits": []}}


class Rehearsing(Snapshot):
    def __init__(self, answer, *objects):
        super().__init__([ALL_LISTED, *standard_nodes(), *objects])
        self._answer = answer
        self.sent = []

    def recall(self, query):
        return None if isinstance(query, Rehearse) else super().recall(query)

    def ask(self, query, deadline):
        if not isinstance(query, Rehearse):
            return super().ask(query, deadline)
        self.sent.append(orjson.loads(query.pod))
        if isinstance(self._answer, Unknown):
            return answered(self._answer)
        return answered(DryRun(self._answer if isinstance(self._answer, Refusal) else self._answer(self.sent[-1])))


def injector(resource="pods", **match):
    hook = {"name": "inject.example.com", "rules": [{"apiGroups": [""], "resources": [resource], "operations": ["*"]}]}
    return {
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "MutatingWebhookConfiguration",
        "metadata": {"name": "theirs"},
        "webhooks": [hook | match],
    }


def admission_policy():
    rules = [{"apiGroups": [""], "resources": ["pods"], "operations": ["CREATE"]}]
    return {
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "MutatingAdmissionPolicy",
        "metadata": {"name": "theirs"},
        "spec": {"matchConstraints": {"resourceRules": rules}},
    }


def namespace(**labels):
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "default", "labels": labels}}


def web(kind="Deployment", **fields):
    return workload(kind, "web", "app:1", **fields)


def invalid(field):
    return Refusal(f'Pod "web-x" is invalid: {field}: Invalid value', (field,))


@pytest.mark.parametrize(
    ("refusal", "others", "action"),
    [
        (invalid("spec.volumes[0].name"), [], "deny"),
        (invalid("spec.volumes[0].name"), [injector()], "warn"),
        (invalid("spec.hostname"), [injector()], "deny"),
        (invalid("spec.containers[0].resources.requests"), [], "deny"),
        (invalid("spec.containers[0].resources.requests"), [LIMITS], "warn"),
        (invalid("spec.volumes[0].name"), [LIMITS], "deny"),
        (Refusal(SECURITY), [namespace(**{"pod-security.kubernetes.io/enforce": "baseline"}), injector()], "deny"),
        (Refusal(SECURITY), [namespace(**{"pod-security.kubernetes.io/enforce": "privileged"})], None),
        (Refusal(SECURITY.replace('"app"', '"proxy"')), [], "warn"),
        (Refusal(USED_UP), [], "warn"),
        (
            Refusal("pods \"web-x\" is forbidden: ValidatingAdmissionPolicy 'p' with binding 'b' denied request"),
            [],
            "warn",
        ),
        (Refusal('namespaces "default" not found'), [], None),
        (Refusal('pods "web-x" is forbidden: error looking up service account default/default'), [], None),
    ],
)
def test_which_refusals_deny(judge, refusal, others, action):
    result = judge(web(), cluster=Rehearsing(refusal, *others))

    assert result.actions.get("pod-refused") == action
    assert not any("web-x" in finding.message for finding in result.findings)


def test_a_used_up_quota_is_no_finding_where_the_pod_would_replace_one_that_uses_it(judge):
    def actions(kind, *, is_update=True, **fields):
        new = web(kind, container={"args": ["new"]}, **fields)
        return judge(new, old=web(kind, **fields) if is_update else None, cluster=Rehearsing(Refusal(USED_UP))).actions

    assert actions("Deployment") == actions("StatefulSet", is_update=False) == {"pod-refused": "warn"}
    assert actions("Deployment", spec={"strategy": {"type": "Recreate"}}) == actions("StatefulSet") == {}
    assert judge(web(), cluster=Rehearsing(Refusal(USED_UP)), operation=Operation.AUDIT).actions == {}


@pytest.mark.parametrize(
    ("others", "action"),
    [
        ([], "deny"),
        ([injector()], "warn"),
        ([admission_policy()], "warn"),
        ([injector("services")], "deny"),
        ([injector(objectSelector={"matchLabels": {"app": "other"}})], "deny"),
        ([injector(objectSelector={"matchExpressions": [{"key": "pod-template-hash", "operator": "Exists"}]})], "warn"),
        ([injector(namespaceSelector={"matchLabels": {"mesh": "on"}}), namespace(mesh="off")], "deny"),
        ([injector(namespaceSelector={"matchLabels": {"mesh": "on"}}), namespace(mesh="on")], "warn"),
        ([injector(namespaceSelector={"matchLabels": {"mesh": "on"}})], "warn"),
    ],
)
def test_without_a_pod_a_denial_stands_only_if_no_other_mutator_matches(judge, others, action):
    policy = {"checks": {"untolerated-taint": "deny"}}

    result = judge(web(nodeSelector=GPU), cluster=Rehearsing(NOT_PERMITTED, *others), policy=policy)

    assert result.actions == {"untolerated-taint": action}
    assert not any("unchecked" in warning for warning in result.warnings)


def test_a_toleration_on_a_daemon_sets_pod_gets_it_onto_no_node(judge):
    def tolerate(pod):
        pod["spec"]["tolerations"] = [{"operator": "Exists"}]
        return pod

    assert judge(web(nodeSelector=GPU), cluster=Rehearsing(tolerate)).actions == {}
    assert judge(web("DaemonSet", nodeSelector=GPU), cluster=Rehearsing(tolerate)).actions == {
        "untolerated-taint": "warn"
    }


def test_an_injected_selector_only_warns_whatever_the_policy_says(judge):
    def select(pod):
        pod["spec"]["nodeSelector"] = {"pool": "absent"}
        return pod

    result = judge(web(), cluster=Rehearsing(select), policy={"checks": {"no-matching-node": "deny"}})

    assert result.actions == {"no-matching-node": "warn"}
    assert result.findings[0].path == ("spec", "template", "spec", "nodeSelector")
    assert result.findings[0].advice == "Change the webhook or policy that does so."


def test_a_scale_is_not_rehearsed_and_leaves_what_a_webhook_may_cure_to_the_pods(judge):
    stored = web(nodeSelector=GPU)
    scaled = copy.deepcopy(stored)
    scaled["spec"]["replicas"] = 3
    bare, injected = Rehearsing(copy.copy), Rehearsing(copy.copy, injector())

    assert judge(scaled, old=stored, cluster=bare).actions == {"untolerated-taint": "warn"}
    assert judge(scaled, old=stored, cluster=injected).actions == {}
    assert bare.sent == injected.sent == []
