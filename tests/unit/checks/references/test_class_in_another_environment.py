"""Where a SecretProviderClass that is only in another namespace may be created next."""

import pytest

from testbed.objects import secret_provider_class, secrets_store_volume, workload
from webhook._model.request import Operation

CROSS = "cross-namespace-secret-provider-class"


def mounting(kind="Deployment", name="web", class_name="keys", **fields):
    container = {"volumeMounts": [{"name": "secrets", "mountPath": "/secrets"}]}
    return workload(kind, name, "app:1", container=container, volumes=[secrets_store_volume(class_name)], **fields)


@pytest.mark.parametrize(
    ("kind", "other", "settings", "action"),
    [
        ("Deployment", mounting(namespace="staging"), {}, "warn"),
        ("Pod", mounting("Pod", namespace="staging"), {}, "warn"),
        ("Deployment", mounting(namespace="staging"), {"operation": Operation.AUDIT}, "deny"),
        ("Deployment", mounting(namespace="a-third"), {}, "deny"),
        ("Deployment", mounting("StatefulSet", namespace="staging"), {}, "deny"),
        ("Deployment", mounting(name="api", namespace="staging"), {}, "deny"),
        ("Deployment", mounting(class_name="other", namespace="staging"), {}, "deny"),
    ],
)
def test_it_takes_the_same_workload_with_the_same_class(judge, kind, other, settings, action):
    assert judge(mounting(kind), other, secret_provider_class("keys", "staging"), **settings).actions[CROSS] == action


@pytest.mark.parametrize(
    ("manager", "action"),
    [
        *(
            (name, "warn")
            for name in ("Terraform", "fleetagent", "pulumi-kubernetes-1a2b", "kapp", "configsync.gke.io")
        ),
        ("kubectl", "deny"),
        ("a-script", "deny"),
    ],
)
def test_any_recognised_deploy_tool_may_create_it_next(judge, manager, action):
    manifest = mounting()
    manifest["metadata"]["managedFields"] = [{"manager": manager}]

    assert judge(manifest, secret_provider_class("keys", "staging")).actions[CROSS] == action
