"""`willrun check` on what is stored already, against what the webhook says to the real apply."""

import json

import pytest

from testbed import objects
from tests.unit.cli.invoke import findings, run
from webhook._commands.check.as_update import applied_over

GPU = {"pool": "gpu"}
TOLERATION = {"key": "dedicated", "operator": "Equal", "value": "gpu", "effect": "NoSchedule"}


@pytest.fixture
def check_then_apply(cluster):
    """Returns what `check` printed, once the apply has been seen to agree."""

    def check_then_apply(manifest):
        command = ("check", "-", "-o", "json", "--kubeconfig", cluster.kubeconfig)
        result = run(*command, stdin=objects.to_yaml(manifest))
        applied = cluster.apply(manifest, check=False)
        assert result.exit_code == applied.code, result.stdout + applied.stderr
        return result

    return check_then_apply


def web(image, **fields):
    return objects.workload("Deployment", "web", image.name, **fields)


def test_a_stored_fault_warns_and_a_new_one_is_denied(cluster, image, without_willrun, check_then_apply):
    with without_willrun():
        cluster.apply(web(image, nodeSelector=GPU))
    old_fault = ("untolerated-taint", "warn", "warn")
    for manifest in (web(image, nodeSelector=GPU), web(image, nodeSelector=GPU, container={"args": ["new"]})):
        assert findings(check_then_apply(manifest), "check", "action", "enforced") == [old_fault]
    broken = web(image, nodeSelector=GPU, container={"image": image.name + "-absent"})
    assert ("image-not-found", "deny") in findings(check_then_apply(broken), "check", "action")

    # A rollback is never denied.
    assert findings(check_then_apply(web(image))) == []
    cluster.wait_for(lambda: len(cluster.items("ReplicaSet")) == 3)
    assert findings(check_then_apply(web(image, nodeSelector=GPU)), "check", "action", "enforced") == [old_fault]


def test_the_same_manifest_again_would_change_nothing(image, check_then_apply):
    manifest = web(image, container={"resources": {"requests": {"cpu": 0.1}}})
    assert len(json.loads(check_then_apply(manifest).stdout)["changes"]) == 1
    assert json.loads(check_then_apply(manifest).stdout)["changes"] == []


def test_what_another_tool_added_is_kept(cluster, image, check_then_apply):
    cluster.apply(web(image))
    patch = {"spec": {"template": {"spec": {"tolerations": [TOLERATION]}}}}
    cluster.kubectl("patch", "deployment", "web", "--patch", json.dumps(patch))
    assert findings(check_then_apply(web(image, nodeSelector=GPU))) == []


def test_a_manifest_with_the_defaults_filled_in_is_the_stored_template(cluster, without_willrun):
    container = {
        "ports": [{"containerPort": 80}],
        "env": [
            {"name": "A", "value": ""},
            {"name": "B", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
            {"name": "C", "valueFrom": {"resourceFieldRef": {"resource": "limits.cpu"}}},
        ],
        "envFrom": [],
        "readinessProbe": {"httpGet": {"port": 80}, "initialDelaySeconds": 0},
        "livenessProbe": {"grpc": {"port": 80}},
        "resources": {"requests": {"cpu": 0.5, "memory": "1024Mi"}, "limits": {}},
        "securityContext": {"privileged": False},
        "volumeMounts": [{"name": "a", "mountPath": "/a", "readOnly": False}],
    }
    claim = {
        "spec": {"accessModes": ["ReadWriteOnce"], "storageClassName": "", "resources": {"requests": {"storage": 1}}}
    }
    volumes = [
        {"name": "a", "secret": {"secretName": "a"}},
        {"name": "b", "hostPath": {"path": "/b"}},
        {"name": "c", "projected": {"sources": [{"serviceAccountToken": {"path": "c"}}]}},
        {"name": "d", "ephemeral": {"volumeClaimTemplate": claim}},
        {"name": "e", "emptyDir": {}},
    ]
    fields = {"nodeSelector": {}, "tolerations": [], "affinity": None, "hostNetwork": False, "serviceAccountName": "a"}
    manifest = objects.workload("Deployment", "web", "127.0.0.1:1/app", container=container, volumes=volumes, **fields)
    with without_willrun():
        cluster.apply(manifest)
        cluster.kubectl("set", "env", "deployment/web", "D=by-hand")
        cluster.kubectl("rollout", "restart", "deployment/web")
    stored = cluster.get("Deployment", "web")
    updated, manager = applied_over(manifest, stored)
    assert (updated["spec"]["template"], manager) == (stored["spec"]["template"], "kubectl-client-side-apply")


def test_a_user_who_may_not_read_the_stored_workload_is_told_so(cluster, image):
    kubeconfig = cluster.as_service_account("default").kubeconfig
    result = run("check", "-", "--offline", "--kubeconfig", kubeconfig, stdin=objects.to_yaml(web(image)))
    assert "it was judged as new, not as an update: willrun may not read deployments" in result.stdout
