import pytest

from testbed.objects import secret_provider_class, secrets_store_volume, standard_nodes, workload
from webhook._checks.references.hints import Names, hint
from webhook._cluster.overlay import Overlay
from webhook._cluster.snapshot_source import Snapshot


@pytest.mark.parametrize(
    ("written", "existing", "is_hinted"),
    [
        ("db-secret", "chat-secret", False),
        ("payments-api-config", "payments-web-config", False),
        ("bd-secret", "db-secret", True),
        ("db-secrte", "db-secret", True),
        ("dbsecret", "db-secret", True),
        ("app-settings", "app-settings-v2", True),
    ],
)
def test_a_hint_needs_more_than_a_shared_word(judge, written, existing, is_hinted):
    pod = workload("Pod", "web", "app:1", container={"envFrom": [{"configMapRef": {"name": written}}]})

    (finding,) = judge(pod, {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": existing}}).findings

    assert finding.message.endswith(f"did you mean {existing}?") is is_hinted


@pytest.mark.parametrize("driver", ["secrets-store.csi.k8s.io", "secrets-store-gke.csi.k8s.io"])
def test_a_secret_is_called_unsynced_only_when_every_mounted_class_is_known(judge, driver):
    volume = secrets_store_volume("ours")
    volume["csi"]["driver"] = driver
    container = {
        "envFrom": [{"secretRef": {"name": "login"}}],
        "volumeMounts": [{"name": volume["name"], "mountPath": "/s"}],
    }
    pod = workload("Pod", "web", "app:1", container=container, volumes=[volume])
    state = Snapshot([*standard_nodes(), {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "other"}}])
    theirs = secret_provider_class("theirs", secretObjects=[{"secretName": "login"}])

    assert judge(pod, cluster=Overlay(state, put=[theirs])).actions == {}
    known = Overlay(state, put=[theirs, secret_provider_class("ours")])
    assert judge(pod, cluster=known).actions == {"unsynced-secret": "warn"}


def test_a_key_is_missing_only_if_the_object_lacks_it_and_a_config_map_is_never_an_unsynced_secret(judge):
    def reading(key):
        return workload(
            "Pod",
            "web",
            "app:1",
            container={"env": [{"name": "A", "valueFrom": {"configMapKeyRef": {"name": "login", "key": key}}}]},
        )

    settings = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "login"}, "data": {"a": ""}}
    syncing = secret_provider_class("theirs", secretObjects=[{"secretName": "login"}])

    assert judge(reading("a"), settings, syncing).actions == {}
    assert judge(reading("b"), settings, syncing).actions == {"missing-reference": "warn"}


@pytest.mark.parametrize("written", ["aettings-1234", "settings-1234x", "settnigs-1234", "Settings-1234"])
def test_a_slip_is_found_among_thousands_of_names_by_comparing_a_few(written):
    names = Names(f"settings-{number}" for number in range(5000))

    assert hint(written, names) == "; did you mean settings-1234?"
    assert len(names.near(written)) <= 256
