"""missing-reference, unsynced-secret and cross-namespace-secret-provider-class."""

import pytest

from testbed.objects import SECRETS_STORE_DRIVER, secret_provider_class, secrets_store_volume, workload
from webhook._model import kinds
from webhook._model.objects import dotted
from webhook._model.request import Operation
from webhook._policy.schema import Registry
from webhook._registry.source import Registries

MOUNT = {"volumeMounts": [{"name": "secrets", "mountPath": "/secrets"}]}
DRIVER = {"apiVersion": "storage.k8s.io/v1", "kind": "CSIDriver", "metadata": {"name": SECRETS_STORE_DRIVER}}
CROSS = "cross-namespace-secret-provider-class"


def obj(kind, name, **fields):
    return {"apiVersion": kind.api_version(), "kind": kind.name, "metadata": {"name": name}, **fields}


def env(**source):
    return {"container": {"env": [{"name": "A", "valueFrom": source}]}}


def volume(**source):
    return {"container": MOUNT, "volumes": [{"name": "secrets", **source}]}


def claim_template(storage_class):
    return {"metadata": {"name": "secrets"}, "spec": {"storageClassName": storage_class}}


def csi(**more):
    return volume(csi=secrets_store_volume("keys")["csi"] | more)


@pytest.mark.parametrize(
    ("fields", "kind", "path"),
    [
        (env(secretKeyRef={"name": "thing", "key": "k"}), kinds.SECRET, "env[0].valueFrom.secretKeyRef"),
        (env(configMapKeyRef={"name": "thing", "key": "k"}), kinds.CONFIG_MAP, "env[0].valueFrom.configMapKeyRef"),
        (
            {"container": {"envFrom": [{"configMapRef": {"name": "thing"}}]}},
            kinds.CONFIG_MAP,
            "envFrom[0].configMapRef",
        ),
        (volume(secret={"secretName": "thing"}), kinds.SECRET, "volumes[0].secret"),
        (volume(configMap={"name": "thing"}), kinds.CONFIG_MAP, "volumes[0].configMap"),
        (volume(projected={"sources": [{"secret": {"name": "thing"}}]}), kinds.SECRET, "projected.sources[0].secret"),
        (volume(persistentVolumeClaim={"claimName": "thing"}), kinds.CLAIM, "persistentVolumeClaim.claimName"),
        (volume(ephemeral={"volumeClaimTemplate": claim_template("thing")}), kinds.STORAGE_CLASS, "storageClassName"),
        ({"spec": {"volumeClaimTemplates": [claim_template("thing")]}}, kinds.STORAGE_CLASS, "storageClassName"),
        (volume(csi={"driver": "thing"}), kinds.CSI_DRIVER, "csi.driver"),
        (csi(nodePublishSecretRef={"name": "thing"}), kinds.SECRET, "csi.nodePublishSecretRef"),
        (csi(volumeAttributes={"secretProviderClass": "thing"}), kinds.SECRET_PROVIDER_CLASS, "secretProviderClass"),
        ({"imagePullSecrets": [{"name": "thing"}]}, kinds.SECRET, "imagePullSecrets[0]"),
        ({"serviceAccountName": "thing"}, kinds.SERVICE_ACCOUNT, "serviceAccountName"),
        ({"priorityClassName": "thing"}, kinds.PRIORITY_CLASS, "priorityClassName"),
        ({"runtimeClassName": "thing"}, kinds.RUNTIME_CLASS, "runtimeClassName"),
    ],
)
def test_each_reference_is_a_warning_until_its_object_exists(judge, fields, kind, path):
    manifest, present = workload("StatefulSet", "web", "app:1", **fields), [DRIVER, secret_provider_class("keys")]

    result = judge(manifest, *present, obj(kind, "things"))

    [finding] = result.findings
    where = " in namespace default" if kind.namespaced else ""
    assert result.actions == {"missing-reference": "warn"}
    assert finding.message == f"{kind.name} thing does not exist{where}; did you mean things?"
    assert dotted(finding.path).endswith(path)
    assert judge(manifest, *present, obj(kind, "thing", data={"k": ""})).warnings == []


@pytest.mark.parametrize(
    "fields",
    [
        env(secretKeyRef={"name": "absent", "key": "k", "optional": True}),
        env(configMapKeyRef={"name": "settings", "key": "absent", "optional": True}),
        env(configMapKeyRef={"name": "settings", "key": "binary"}),
        env(fieldRef={"fieldPath": "metadata.name"}),
        volume(secret={"secretName": "absent", "optional": True}),
        volume(configMap={"name": "kube-root-ca.crt"}),
        {"volumes": [{"name": "unmounted", "secret": {"secretName": "absent"}}]},
        {"serviceAccountName": "default", "priorityClassName": "system-node-critical"},
        volume(persistentVolumeClaim={"claimName": "absent"})
        | {"spec": {"volumeClaimTemplates": [claim_template("")]}},
        {"spec": {"volumeClaimTemplates": [claim_template("by-hand")]}},
    ],
)
def test_nothing_is_said_where_the_pod_starts_anyway(judge, fields):
    settings = obj(kinds.CONFIG_MAP, "settings", binaryData={"binary": ""})
    made_by_hand = obj(kinds.VOLUME, "disk", spec={"storageClassName": "by-hand"})

    assert judge(workload("StatefulSet", "web", "app:1", **fields), settings, made_by_hand).warnings == []


def test_a_pull_secret_that_no_image_needs_may_be_absent(judge, registry, image):
    listed = (Registry.model_validate(registry.policy_entry),)
    manifest = workload("Pod", "web", image.name, imagePullSecrets=[{"name": "absent"}])

    assert judge(manifest, images=Registries(lambda: listed)).warnings == []


def test_missing_keys_are_one_warning_without_any_value(judge):
    secret = obj(kinds.SECRET, "db", stringData={"password": "hunter2"})
    items = [{"key": "pasword"}, {"key": "user"}, {"key": "password"}]

    assert judge(
        workload("Pod", "web", "app:1", **volume(secret={"secretName": "db", "items": items})), secret
    ).warnings == [
        "missing-reference: Secret db has no key pasword or user; did you mean password? "
        "Add the key, or correct the name."
    ]


@pytest.mark.parametrize(
    ("claim", "message"),
    [
        ({"spec": {"storageClassName": "fast"}}, "StorageClass fast does not exist."),
        (
            {"metadata": {"name": "data", "deletionTimestamp": "2030-01-01T00:00:00Z"}},
            "PersistentVolumeClaim data is being deleted, so no new Pod can use it.",
        ),
    ],
)
def test_a_claim_that_can_never_be_used(judge, claim, message):
    manifest = workload("Pod", "web", "app:1", **volume(persistentVolumeClaim={"claimName": "data"}))

    assert [finding.message for finding in judge(manifest, obj(kinds.CLAIM, "data") | claim).findings] == [message]


def test_a_secrets_store_volume_must_be_read_only(judge):
    result = judge(workload("Pod", "web", "app:1", **csi(readOnly=False)), DRIVER, secret_provider_class("keys"))

    assert result.warnings == [
        "unsynced-secret: Volume secrets is not readOnly, so the Secrets Store driver will refuse to mount it. "
        "Set spec.volumes[0].csi.readOnly: true"
    ]


@pytest.mark.parametrize(
    ("metadata", "action"),
    [
        ({}, "deny"),
        ({"labels": {"app.kubernetes.io/managed-by": "Helm"}}, "warn"),
        ({"annotations": {"argocd.argoproj.io/tracking-id": "shop"}}, "warn"),
        ({"labels": {"kustomize.toolkit.fluxcd.io/name": "shop"}}, "warn"),
    ],
)
def test_a_class_elsewhere_only_warns_where_the_release_may_create_it_next(judge, metadata, action):
    def actions(class_name):
        fields = csi(volumeAttributes={"secretProviderClass": class_name})
        manifest = workload("Deployment", "web", "app:1", **metadata, **fields)
        return judge(manifest, DRIVER, secret_provider_class("keys", "platform")).actions

    assert actions("keys") == {CROSS: action}
    assert actions("platform/keys") == {CROSS: "deny"}


def test_an_audit_never_names_the_other_namespace_since_its_findings_become_events(judge):
    objects = (DRIVER, secret_provider_class("keys", "platform"))

    [finding] = judge(workload("Pod", "web", "app:1", **csi()), *objects, operation=Operation.AUDIT).findings

    assert finding.message.startswith("SecretProviderClass keys is in another namespace, not in default.")


@pytest.mark.parametrize(
    ("volumes", "pod_fields", "is_reported"),
    [
        (["pv-0", "pv-1"], {}, False),
        (["pv-0"], {}, True),
        (["pv-0", None], {}, True),
        (
            ["pv-0", "pv-1"],
            {"volumes": [{"name": "tmp", "ephemeral": {"volumeClaimTemplate": claim_template("retired")}}]},
            True,
        ),
    ],
    ids=["all bound", "one to be made", "one pending", "an ephemeral volume too"],
)
def test_a_claim_templates_class_matters_only_while_a_claim_needs_it(judge, volumes, pod_fields, is_reported):
    spec = {"volumeClaimTemplates": [claim_template("retired")]}
    database = workload("StatefulSet", "db", "app:1", replicas=2, spec=spec, **pod_fields)
    claims = [
        obj(kinds.CLAIM, f"secrets-db-{ordinal}", spec={"storageClassName": "retired", "volumeName": name})
        for ordinal, name in enumerate(volumes)
    ]

    assert ("missing-reference" in judge(database, *claims).actions) is is_reported
