"""The chart and the manifests as text. tests/e2e installs them."""

import subprocess

import pytest
import yaml

from testbed import ROOT, SetupError, manifests
from testbed.kind import kind_cluster
from testbed.manifests import CHART, HANDWRITTEN, MANIFESTS
from testbed.objects import pod_spec, template
from testbed.tools import program
from webhook import __version__
from webhook._policy.schema import Policy

EVERY_OPTION = {
    "image": {"repository": "registry.internal/willrun", "tag": "7", "pullSecrets": ["pull"]},
    "policy": {"mode": "warn", "checks": {"stale-digest": "off"}},
    "webhook": {"failurePolicy": "Fail", "excludeNamespaces": ["cert-manager"]},
    "secrets": {"access": "namespaces", "namespaces": ["shop", "2024"]},
    "dockerConfigSecret": "node-credentials",
    "serviceAccountAnnotations": {"azure.workload.identity/client-id": "1234"},
    "podLabels": {"azure.workload.identity/use": "true"},
    "podAnnotations": {"team": "platform"},
    "env": [{"name": "NO_PROXY", "value": "10.0.0.0/8"}],
    "tolerations": [{"key": "CriticalAddonsOnly", "operator": "Exists"}],
    "priorityClassName": "system-cluster-critical",
    "certManager": {"enabled": True},
    "serviceMonitor": {"enabled": True, "labels": {"release": "prometheus"}},
    "audit": {"unstick": True},
}


def helm(*args, values):
    command = [program("helm"), *args, CHART, "--namespace=admission", "--kube-version=1.30.0", "--values=-"]
    return subprocess.run(command, input=yaml.safe_dump(values), capture_output=True, text=True, check=False)


def render(values):
    done = helm("template", "willrun", values=values)
    assert done.returncode == 0, done.stderr
    documents = filter(None, yaml.safe_load_all(done.stdout))
    return [item for document in documents for item in document.get("items", [document])]


def of_kind(documents, *kinds):
    return [document for document in documents if document["kind"] in kinds]


def grants(documents, resource):
    """Each binding's (namespace, account, verb, name) for that resource; * stands for any."""
    roles = {(role["kind"], role["metadata"]["name"]): role for role in of_kind(documents, "Role", "ClusterRole")}
    return {
        (binding["metadata"].get("namespace", "*"), subject["name"], verb, name)
        for binding in of_kind(documents, "RoleBinding", "ClusterRoleBinding")
        for subject in binding["subjects"]
        for rule in roles[binding["roleRef"]["kind"], binding["roleRef"]["name"]]["rules"]
        if resource in rule["resources"]
        for verb in rule["verbs"]
        for name in rule.get("resourceNames", ["*"])
    }


@pytest.fixture(scope="module")
def defaults():
    return render({})


@pytest.fixture(scope="module")
def every_option():
    return render(EVERY_OPTION)


def test_the_manifests_are_what_the_chart_generates():
    committed = {path.name: path.read_text() for path in MANIFESTS.glob("*.yaml") if path.name not in HANDWRITTEN}
    assert committed == manifests.generate(), "run `make manifests`"


def test_the_kustomization_lists_every_manifest():
    listed = yaml.safe_load((MANIFESTS / "kustomization.yaml").read_text())["resources"]
    assert {*listed, "kustomization.yaml"} == {path.name for path in MANIFESTS.glob("*.yaml")}


def test_the_chart_has_the_version_of_the_package():
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == __version__


def test_the_chart_lints():
    done = helm("lint", "--strict", values=EVERY_OPTION)
    assert done.returncode == 0, done.stdout


def test_the_workflows_lint():
    workflows = list((ROOT / ".github/workflows").iterdir())
    done = subprocess.run([program("actionlint"), *workflows], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"replica": 3}, "replica"),
        ({"webhook": {"failurePolicy": "Closed"}}, "failurePolicy"),
        ({"policy": {"mode": "dry-run"}}, "mode"),
        ({"secrets": {"access": "namespaces"}}, "set both or neither"),
        ({"secrets": {"namespaces": ["shop"]}}, "set both or neither"),
    ],
)
def test_a_bad_value_is_named(values, complaint):
    done = helm("template", "willrun", values=values)

    assert done.returncode != 0
    assert complaint in done.stderr


def test_the_policy_is_valid_and_follows_the_values(defaults, every_option):
    shipped, chosen = (
        Policy.model_validate(yaml.safe_load(of_kind(documents, "ConfigMap")[0]["data"]["policy.yaml"]))
        for documents in (defaults, every_option)
    )

    assert shipped == Policy()
    assert (chosen.mode, chosen.checks) == ("warn", {"stale-digest": "off"})


def test_by_default_no_secret_can_be_listed_and_only_its_own_written(defaults):
    own = {("admission", "willrun", verb, "willrun-tls") for verb in ("get", "watch", "create", "patch")}

    assert grants(defaults, "secrets") == own | {("*", "willrun", "get", "*"), ("*", "willrun-audit", "get", "*")}
    assert grants(render({"secrets": {"access": "none"}}), "secrets") == own


def test_secret_access_can_be_limited_to_namespaces(every_option):
    assert grants(every_option, "secrets") == {
        (namespace, account, "get", "*") for namespace in ("shop", "2024") for account in ("willrun", "willrun-audit")
    }


def test_only_the_audit_may_delete_pods_and_only_to_unstick(defaults, every_option):
    def deleters(documents):
        return {account for _, account, verb, _ in grants(documents, "pods") if verb == "delete"}

    assert deleters(defaults) == set()
    assert deleters(every_option) == {"willrun-audit"}
    assert "--unstick" in pod_spec(of_kind(every_option, "CronJob")[0])["containers"][0]["args"]


def test_the_audit_can_be_left_out():
    assert "willrun-audit" not in yaml.safe_dump(render({"audit": {"enabled": False}}))


def test_fail_closed_still_spares_its_own_and_the_system_namespaces(every_option):
    configurations = of_kind(every_option, "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")
    hooks = [configuration["webhooks"][0] for configuration in configurations]

    assert [hook["failurePolicy"] for hook in hooks] == ["Fail", "Fail"]
    for hook in hooks:
        spared = hook["namespaceSelector"]["matchExpressions"][0]["values"]
        assert set(spared) == {"admission", "kube-system", "kube-public", "kube-node-lease", "cert-manager"}


def test_with_cert_manager_it_serves_the_mounted_files_and_writes_no_configuration(every_option):
    pod = pod_spec(of_kind(every_option, "Deployment")[0])
    [certificate] = [one for one in of_kind(every_option, "Certificate") if one["metadata"]["name"] == "willrun"]
    [volume] = [one for one in pod["volumes"] if one["name"] == "tls"]
    [mount] = [one for one in pod["containers"][0]["volumeMounts"] if one["name"] == "tls"]

    assert certificate["spec"]["dnsNames"] == ["willrun.admission.svc"]
    assert volume["secret"]["secretName"] == certificate["spec"]["secretName"]
    assert f"--tls-cert={mount['mountPath']}/tls.crt" in pod["containers"][0]["args"]
    assert grants(every_option, "validatingwebhookconfigurations") == set()
    for configuration in of_kind(every_option, "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"):
        assert configuration["metadata"]["annotations"]["cert-manager.io/inject-ca-from"] == "admission/willrun"


def test_identity_and_credentials_reach_the_webhook_and_the_audit(every_option):
    annotations = [account["metadata"]["annotations"] for account in of_kind(every_option, "ServiceAccount")]
    assert annotations == [EVERY_OPTION["serviceAccountAnnotations"]] * 2

    for workload in of_kind(every_option, "Deployment", "CronJob"):
        metadata, container = template(workload)["metadata"], pod_spec(workload)["containers"][0]
        env = {variable["name"]: variable["value"] for variable in container["env"]}
        assert metadata["labels"]["azure.workload.identity/use"] == "true"
        assert metadata["annotations"] == {"team": "platform"}
        assert container["image"] == "registry.internal/willrun:7"
        assert env["NO_PROXY"] == "10.0.0.0/8"
        assert env["DOCKER_CONFIG"] in [mount["mountPath"] for mount in container["volumeMounts"]]


def test_the_manual_describes_every_value():
    manual = (ROOT / "docs/install.md").read_text()
    values = yaml.safe_load((CHART / "values.yaml").read_text())

    assert [name for name in values if f"`{name}" not in manual] == []


def test_kind_says_what_is_missing(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))

    with pytest.raises(SetupError, match="there is no docker on PATH"), kind_cluster("localhost/willrun"):
        pass
