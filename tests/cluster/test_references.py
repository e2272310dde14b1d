"""SecretProviderClasses and other objects that a workload names."""

import pytest

from testbed.objects import secret_provider_class, secrets_store_volume, to_yaml, workload

CHECK = "cross-namespace-secret-provider-class"


def mounting(kind, image, class_name="keys", **more):
    container = {"volumeMounts": [{"name": "secrets", "mountPath": "/secrets"}], **more}
    return workload(kind, "web", image.name, container=container, volumes=[secrets_store_volume(class_name)])


def findings(result):
    return [warning for warning in result.warnings if not warning.startswith("willrun pinned")]


def role(cluster, user, namespace, resources):
    rule = {"apiGroups": ["*"], "resources": resources, "verbs": ["*"]}
    identity = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": user, "namespace": namespace}}
    cluster.create({**identity, "kind": "Role", "rules": [rule]})
    subjects = [{"kind": "User", "name": user}]
    cluster.create({**identity, "kind": "RoleBinding", "roleRef": {"kind": "Role", "name": user}, "subjects": subjects})
    asks = ("auth", "can-i", "get", resources[0], "-n", namespace, "--as", user)
    cluster.wait_for(lambda: cluster.kubectl(*asks, check=False).code == 0)


@pytest.mark.parametrize("version", ["v1", "v1alpha1"])
def test_a_class_in_another_namespace_is_denied_until_it_is_created_here(cluster, image, new_namespace, version):
    other = new_namespace()
    cluster.create(secret_provider_class("keys", other, version=version))
    pod = mounting("Pod", image)

    denial = cluster.apply(pod, check=False).stderr

    assert (
        f"  {CHECK}: SecretProviderClass keys is in namespace {other}, not in {cluster.namespace}. "
        "A Pod can mount only a class in its own namespace.\n"
        f"  Apply the class to namespace {cluster.namespace} first.\n"
    ) in denial
    assert findings(cluster.apply([secret_provider_class("keys", version=version), pod])) == []


def test_the_other_namespace_is_named_only_to_whoever_may_read_it(cluster, control_plane, image, new_namespace):
    other = new_namespace()
    cluster.create(secret_provider_class("keys", other))
    for user in ("outsider", "insider"):
        role(cluster, user, cluster.namespace, ["pods"])
    role(cluster, "insider", other, ["secretproviderclasses"])

    def denial_for(user):
        client = control_plane.as_user(user).in_namespace(cluster.namespace)
        return client.apply(mounting("Pod", image), check=False).stderr

    assert f"is in namespace {other}," in denial_for("insider")
    assert "is in another namespace," in denial_for("outsider")
    assert other not in denial_for("outsider")


def test_helm_installs_a_class_after_its_deployment_in_a_second_namespace(cluster, image, new_namespace, tmp_path):
    (tmp_path / "templates").mkdir()
    (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: web, version: 1.0.0}")
    (tmp_path / "templates/class.yaml").write_text(to_yaml(secret_provider_class("keys")))
    deployment = to_yaml(mounting("Deployment", image)).replace(image.name, "{{ .Values.image }}")
    (tmp_path / "templates/web.yaml").write_text(deployment)
    second = cluster.in_namespace(new_namespace())
    cluster.helm("install", "web", tmp_path, "--set", f"image={image.name}")

    installed = second.helm("install", "web", tmp_path, "--set", f"image={image.name}")

    assert CHECK in installed.stderr
    assert second.find("SecretProviderClass", "keys")


def test_a_helm_rollback_to_a_release_whose_image_is_gone_is_admitted(cluster, registry, tmp_path):
    first, second = registry.push(), registry.push()
    (tmp_path / "templates").mkdir()
    (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: web, version: 1.0.0}")
    (tmp_path / "templates/web.yaml").write_text(to_yaml(workload("Deployment", "web", "{{ .Values.image }}")))
    cluster.helm("install", "web", tmp_path, "--set", f"image={first.name}")
    cluster.wait_for(lambda: cluster.items("ReplicaSet"))
    cluster.helm("upgrade", "web", tmp_path, "--set", f"image={second.name}")
    cluster.kubectl("rollout", "restart", "deployment/web")
    registry.delete_manifest(first)

    result = cluster.helm("rollback", "web")

    assert "image-not-found" in result.stderr
    assert cluster.get("Deployment", "web")["spec"]["template"]["spec"]["containers"][0]["image"] == first.name


def test_a_secret_that_only_a_mount_creates_needs_that_mount(cluster, image):
    cluster.create(secret_provider_class("keys", secretObjects=[{"secretName": "db", "type": "Opaque"}]))
    reads = {"envFrom": [{"secretRef": {"name": "db"}}]}

    [warning] = findings(cluster.apply(workload("Job", "migrate", image.name, container=reads)))

    assert warning.startswith("unsynced-secret: Secret db exists only while a Pod mounts SecretProviderClass keys")
    assert findings(cluster.apply(mounting("Deployment", image, **reads))) == []


def test_a_missing_object_or_key_is_a_warning_until_the_moment_it_is_there(cluster, image):
    def variable(kind, name, key):
        return {"name": key, "valueFrom": {f"{kind}KeyRef": {"name": name, "key": key}}}

    def data(kind, name, **values):
        field = "stringData" if kind == "Secret" else "data"
        return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, field: values}

    cluster.apply([data("ConfigMap", "settings", url="a"), data("Secret", "db", password="hunter2")])
    env = [variable("configMap", "setings", "url"), variable("secret", "db", "pasword")]
    manifest = workload("Deployment", "web", image.name, container={"env": env})

    assert findings(cluster.apply(manifest, "--dry-run=server")) == [
        f"missing-reference: ConfigMap setings does not exist in namespace {cluster.namespace}; "
        "did you mean settings? Create it, or correct the name.",
        "missing-reference: Secret db has no key pasword; did you mean password? Add the key, or correct the name.",
    ]
    assert (
        findings(cluster.apply([data("ConfigMap", "setings", url="a"), data("Secret", "db", pasword="b"), manifest]))
        == []
    )


def test_ten_references_to_a_secret_are_one_read_and_secrets_are_never_listed(cluster, image):
    def secret_requests():
        lines = cluster.kubectl("get", "--raw", "/metrics").stdout.splitlines()
        return sum(
            float(line.split()[-1])
            for line in lines
            if line.startswith("apiserver_request_total{") and 'resource="secrets"' in line and 'code="404"' in line
        )

    env = [{"name": f"V{n}", "valueFrom": {"secretKeyRef": {"name": "db", "key": f"k{n}"}}} for n in range(10)]
    before = secret_requests()

    _, warnings = cluster.dry_run(workload("Deployment", "web", image.name, container={"env": env}))

    assert len([warning for warning in warnings if "Secret db" in warning]) == 1
    assert secret_requests() - before == 1
    for verb in ("list", "watch"):
        account = "system:serviceaccount:willrun-system:willrun"
        assert cluster.kubectl("auth", "can-i", verb, "secrets", "--as", account, check=False).stdout == "no\n"
