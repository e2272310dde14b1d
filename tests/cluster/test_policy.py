"""The policy ConfigMap, followed live."""

import json

import pytest

from testbed.objects import ARCH, pod_spec, workload
from testbed.willrun import POLICY, Willrun
from webhook._cluster.api import ApiError

GPU = {"pool": "gpu"}


@pytest.fixture
def doomed(image):
    return workload("Deployment", "web", image.name, labels={"team": "ml"}, nodeSelector=GPU)


def is_denied(cluster, manifest):
    try:
        cluster.dry_run(manifest)
    except ApiError as error:
        if "denied the request" not in str(error):
            raise
        return True
    return False


def test_warn_mode_says_what_it_would_deny_or_change(cluster, policy, doomed, image):
    policy(mode="warn")

    _, denials = cluster.dry_run(doomed)
    stored, changes = cluster.dry_run(workload("Deployment", "web", image.name, nodeSelector={ARCH: "arm64"}))

    assert denials[1].startswith("untolerated-taint: would be denied: nodeSelector pool=gpu matches 3 nodes")
    assert changes == [
        "willrun would add the toleration {key: kubernetes.io/arch, operator: Equal, value: arm64, effect: NoSchedule}",
        f"willrun would pin {image.pinned}",
    ]
    assert "tolerations" not in pod_spec(stored)
    assert pod_spec(stored)["containers"][0]["image"] == image.name


def test_audit_mode_only_logs_and_counts(cluster, policy, doomed, willrun, image):
    policy(mode="audit")
    counted = willrun.metric("willrun_findings_total", check="untolerated-taint", action="would-deny")

    stored, warnings = cluster.dry_run(doomed)

    assert (warnings, pod_spec(stored)["containers"][0]["image"]) == ([], image.name)
    assert willrun.metric("willrun_findings_total", check="untolerated-taint", action="would-deny") == counted + 1
    line = [json.loads(line) for line in willrun.log.splitlines() if cluster.namespace in line][-1]
    assert (line["mode"], line["findings"][0]["action"]) == ("audit", "would-deny")


def test_each_check_has_its_own_action(cluster, policy, doomed, image):
    unproven = workload("Deployment", "web", image.name, container={"envFrom": [{"secretRef": {"name": "absent"}}]})
    assert not is_denied(cluster, unproven)

    policy(checks={"untolerated-taint": "warn", "missing-reference": "deny"})
    assert cluster.dry_run(doomed)[1][-1].startswith("untolerated-taint: nodeSelector")
    assert is_denied(cluster, unproven)

    policy(checks={"untolerated-taint": "off"})
    assert cluster.dry_run(doomed)[1] == [f"willrun pinned {image.pinned}"]


def test_the_allow_list_decides_what_is_tolerated(cluster, policy, doomed, image):
    policy(tolerations={"allow": ["dedic*"]})

    assert [toleration["key"] for toleration in pod_spec(cluster.dry_run(doomed)[0])["tolerations"]] == ["dedicated"]
    assert is_denied(cluster, workload("Deployment", "web", image.name, nodeSelector={ARCH: "arm64"}))


@pytest.mark.parametrize(
    ("exemption", "denied"),
    [
        ({"namespaces": ["test-*"]}, False),
        ({"namespaces": ["ci-*"]}, True),
        ({"names": ["web"], "checks": ["untolerated-taint"]}, False),
        ({"names": ["web"], "checks": ["image-not-found"]}, True),
        ({"labels": {"team": "ml"}}, False),
        ({"labels": {"team": "ml"}, "users": ["someone-else"]}, True),
        ({"users": ["admin"], "until": "2999-01-01"}, False),
        ({"users": ["admin"], "until": "2020-01-01"}, True),
    ],
)
def test_an_exemption_applies_where_all_its_keys_match(cluster, policy, doomed, exemption, denied):
    policy(exemptions=[exemption])

    assert is_denied(cluster, doomed) is denied


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("mdoe: enforce", "policy.yaml:1: mdoe: unknown key; did you mean mode?"),
        ("checks: {untolerated-tant: warn}", "did you mean untolerated-taint?"),
        ("tolerations: {allow: os}", "tolerations.allow: must be a list"),
        ("mode: [", "policy.yaml:"),
    ],
)
def test_an_invalid_policy_keeps_the_last_good_one_and_is_reported(cluster, policy, willrun, doomed, text, complaint):
    policy(mode="warn")
    logged = len(willrun.log)

    willrun.set_policy(text)

    assert "would be denied" in cluster.dry_run(doomed)[1][-1]
    assert willrun.metric("willrun_policy_valid") == 0
    assert complaint in willrun.log[logged:]
    assert cluster.wait_for(
        lambda: [
            event
            for event in cluster.items("Event", "willrun-system", fields="reason=InvalidPolicy")
            if complaint in event["message"] and event["involvedObject"]["name"] == POLICY
        ]
    )


def test_a_deleted_policy_keeps_the_last_good_one(cluster, policy, willrun, doomed):
    policy(mode="warn")

    cluster.delete("ConfigMap", POLICY, "willrun-system")

    cluster.wait_for(lambda: not willrun.get("/readyz").json()["policy"]["valid"])
    assert "would be denied" in cluster.dry_run(doomed)[1][-1]


@pytest.mark.parametrize(
    ("policy_text", "env", "mode"),
    [(None, {}, "enforce"), (None, {"WILLRUN_REQUIRE_POLICY": "true"}, "audit"), ("mode: sometimes", {}, "audit")],
)
def test_the_mode_of_a_server_that_starts_without_a_good_policy(bare_control_plane, policy_text, env, mode):
    with Willrun(bare_control_plane.cluster, policy=policy_text, env=env) as started:
        assert started.get("/readyz").json()["policy"]["mode"] == mode
        started.cluster.delete("ConfigMap", POLICY, "willrun-system")
