"""Custom kinds through the real API server. Their CRDs are installed while willrun runs."""

import pytest

from testbed.objects import ARCH, template, workload
from webhook._cluster.api import ApiError
from webhook._model import kinds


def rollout(image, **fields):
    spec = {"strategy": {"canary": {}}, "template": template(workload("Deployment", "web", image, **fields))}
    return {"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout", "metadata": {"name": "web"}, "spec": spec}


def replica_set_of(owner, image, **fields):
    """As the Rollout's controller makes one."""
    made = workload("ReplicaSet", "web", image, **fields)
    reference = {key: owner[key] for key in ("apiVersion", "kind")} | {"name": "web", "uid": owner["metadata"]["uid"]}
    made["metadata"]["ownerReferences"] = [reference | {"controller": True}]
    return made


@pytest.fixture
def cluster(cluster):
    cluster.install_crd_of(kinds.ROLLOUT)
    return cluster


def test_a_rollout_is_denied_like_a_deployment_and_only_its_pods_are_changed(cluster, image):
    with pytest.raises(ApiError, match=r"Rollout \S+ can never start:\s+untolerated-taint"):
        cluster.create(rollout(image.name, nodeSelector={"pool": "gpu"}))

    manifest = rollout(image.name, nodeSelector={ARCH: "arm64"})
    stored = cluster.create(manifest)
    cluster.create(replica_set_of(stored, image.name, nodeSelector={ARCH: "arm64"}))

    assert stored["spec"] == manifest["spec"]
    assert cluster.wait_for(
        lambda: [pod for pod in cluster.items("Pod") if pod["spec"].get("nodeName", "").startswith("arm64")]
    )


def test_a_finding_on_what_a_rollout_made_is_an_event_on_the_rollout(cluster, image):
    stored = cluster.create(rollout(image.name))
    cluster.create(replica_set_of(stored, image.name, nodeSelector={"pool": "gpu"}))

    (event,) = cluster.wait_for(lambda: cluster.items("Event", fields="source=willrun"))

    assert (event["reason"], event["involvedObject"]["kind"]) == ("UntoleratedTaint", "Rollout")
    assert event["involvedObject"]["uid"] == stored["metadata"]["uid"]


def test_a_rollout_is_warned_of_the_deployment_that_it_borrows_from(cluster, image):
    cluster.create(workload("Deployment", "lender", image.name, replicas=0, nodeSelector={"pool": "gpu"}))
    reference = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "lender"}

    _, (warning,) = cluster.dry_run(rollout(image.name) | {"spec": {"workloadRef": reference}})

    assert warning.startswith("untolerated-taint: In the template of Deployment lender: ")


def test_a_replication_controller_is_denied(cluster, image):
    manifest = workload("ReplicaSet", "web", image.name, nodeSelector={"pool": "gpu"})
    manifest["spec"]["selector"] = {"app": "web"}

    with pytest.raises(ApiError, match="untolerated-taint"):
        cluster.create(manifest | {"apiVersion": "v1", "kind": "ReplicationController"})
