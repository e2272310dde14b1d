import pytest

from testbed.objects import ARCH, pod_spec, standard_nodes, workload
from webhook._cluster.snapshot_source import Snapshot
from webhook._engine.scope import Bypass
from webhook._facts.queries import List
from webhook._model.kinds import NAMESPACE
from webhook._model.knowledge import Cause, Unknown
from webhook._policy.parse import PolicyError, parse_policy

GPU = {"pool": "gpu"}
ALLOW = "willrun.dev/allow"
PROD = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "default", "labels": {"tier": "prod"}}}
ENFORCE_IN_PROD = {"mode": "warn", "overrides": [{"namespaceLabels": {"tier": "prod"}, "mode": "enforce"}]}


def broken(image="app:1", **fields):
    return workload("Deployment", "web", image, nodeSelector=GPU, **fields)


def test_an_override_enforces_only_where_it_matches(judge):
    assert judge(broken(), PROD, policy=ENFORCE_IN_PROD).denial
    elsewhere = judge(broken(namespace="staging"), PROD, policy=ENFORCE_IN_PROD)
    assert elsewhere.denial is None
    assert elsewhere.warnings[0].startswith("untolerated-taint: would be denied")


def test_a_later_match_wins_key_by_key(judge):
    everywhere = {"namespaces": ["*"]}
    policy = {
        "mode": "audit",
        "checks": {"stale-digest": "off"},
        "platforms": {"emulated": ["linux/amd64"]},
        "overrides": [
            everywhere | {"mode": "warn", "target": "pod", "checks": {"image-not-found": "warn", "bad-mount": "off"}},
            everywhere | {"mode": "enforce", "checks": {"bad-mount": "deny"}, "platforms": {"steer": False}},
            everywhere | {"mode": "audit", "until": "2020-01-01"},
            {"names": ["other"], "rehearse": False},
        ],
    }

    result = judge(broken(), policy=policy).judgement.policy

    assert (result.mode, result.target, result.rehearse) == ("enforce", "pod", True)
    assert result.checks == {"stale-digest": "off", "image-not-found": "warn", "bad-mount": "deny"}
    assert (result.platforms.emulated, result.platforms.steer) == (("linux/amd64",), False)


def test_an_override_governs_mutations_too(judge):
    on_arm = workload("Deployment", "web", "app:1", nodeSelector={ARCH: "arm64"})
    allows_none = {"overrides": [{"namespaces": ["default"], "tolerations": {"allow": []}}]}

    assert "tolerations" in pod_spec(judge(on_arm, PROD, policy=ENFORCE_IN_PROD).stored)
    assert "tolerations" not in pod_spec(judge(on_arm, policy=ENFORCE_IN_PROD).stored)
    assert "tolerations" not in pod_spec(judge(on_arm, policy=allows_none).stored)


def test_nothing_is_enforced_while_the_labels_that_the_policy_goes_by_are_unknown(judge):
    class NoNamespaces(Snapshot):
        def recall(self, query):
            is_namespace = isinstance(query, List) and query.kind is NAMESPACE
            return (Unknown(Cause.STALE, "the cache is old"),) if is_namespace else super().recall(query)

    policy = {"exemptions": [{"namespaceLabels": {"tier": "dev"}}]}
    result = judge(workload("Pod", "web", "App"), cluster=NoNamespaces(standard_nodes()), policy=policy)

    assert result.denial is None
    assert (
        "willrun: Nothing was enforced, since the policy goes by namespace labels: the cache is old." in result.warnings
    )


def test_an_exemption_takes_namespace_labels_and_is_reported_with_its_reason(judge):
    policy = {"exemptions": [{"namespaceLabels": {"tier": "prod"}, "reason": "migration"}]}

    assert judge(broken(), policy=policy).denial
    assert judge(broken(), PROD, policy=policy).actions == {}
    unheeded = judge(broken(), PROD, policy=policy, heeds_bypasses=False)
    assert unheeded.actions == {"untolerated-taint": "deny"}
    assert unheeded.judgement.bypasses == (Bypass("exemption", "exemptions[0]", (), "migration"),)


@pytest.mark.parametrize("written", ["untolerated-taint", " untolerated-taint ,\n stale-digest,"])
def test_the_allow_annotation_turns_only_its_checks_into_warnings(judge, written):
    assert judge(broken(annotations={ALLOW: written})).actions == {"untolerated-taint": "warn"}

    denial = judge(broken("App", annotations={ALLOW: written})).denial
    assert "invalid-image-name" in denial
    assert "untolerated-taint:" not in denial


def test_the_annotation_that_a_denial_prints_admits_the_workload_and_keeps_what_was_allowed(judge):
    denial = judge(broken("App", annotations={ALLOW: "untolerated-taint"})).denial

    printed = denial.rpartition(f"{ALLOW}: ")[2].strip('"')

    assert printed == "untolerated-taint, invalid-image-name"
    assert set(judge(broken("App", annotations={ALLOW: printed})).actions.values()) == {"warn"}


def test_an_allowed_workload_is_still_mutated(judge):
    on_arm = workload(
        "Deployment", "web", "App", nodeSelector={ARCH: "arm64"}, annotations={ALLOW: "invalid-image-name"}
    )
    assert "tolerations" in pod_spec(judge(on_arm).stored)


def test_a_misspelt_id_in_the_annotation_is_named(judge):
    result = judge(broken(annotations={ALLOW: "untolerated-taints"}))

    assert result.denial
    assert result.warnings == [
        f"willrun: {ALLOW} names untolerated-taints, which is not a check; did you mean untolerated-taint?"
    ]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("overrides: [{mode: enforce}]", "sets nothing to match"),
        ("overrides: [{namespaces: [], mode: enforce, reason: x}]", "sets nothing to match"),
        ("exemptions: [{reason: x}]", "sets nothing to match"),
        ("overrides: [{namespaces: [a], capacity: fixed}]", "overrides[0].capacity: unknown key"),
        ("overrides: [{namespaces: [a], digests: {pinn: no}}]", "did you mean pin?"),
        ("overrides: [{namespaces: [a], mode: enforec}]", "did you mean enforce?"),
        ("workloads: [{group: a.b/v1, kind: W, resource: ws, templates: [spec]}]", "an API group with no version"),
        ("workloads: [{group: a.b, kind: W, resource: ws, templates: []}]", "must not be empty"),
        ("workloads: [{group: a.b, kind: W, resource: ws, templates: ['spec.a[0]']}]", "a path such as spec.pod"),
    ],
)
def test_a_bad_entry_is_refused_with_its_cause(text, problem):
    with pytest.raises(PolicyError) as refusal:
        parse_policy(text)
    assert problem in str(refusal.value)
