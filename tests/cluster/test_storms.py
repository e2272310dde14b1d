"""Another webhook changes ReplicaSets, and the real Deployment controller answers with more of them."""

import uuid

import pytest

from testbed.mutator import mutator
from testbed.objects import image_of, pod_spec, template, workload
from testbed.pod_status import mark_ready
from webhook._model.objects import condition


def rewrite_image(replica_set):
    container = pod_spec(replica_set)["containers"][0]
    container["image"] = container["image"].partition("@")[0] + "-mirrored"


def stamp_each_anew(replica_set):
    template(replica_set)["metadata"].setdefault("annotations", {})["stamp"] = str(uuid.uuid4())


def progress(cluster):
    return condition(cluster.get("Deployment", "web"), "Progressing")


def wait_for_denial(cluster):
    return cluster.wait_for(lambda: "replicaset-storm" in (message := progress(cluster).get("message", "")) and message)


def test_without_willrun_a_storm_makes_dozens_of_replica_sets(cluster, image, without_willrun):
    with without_willrun(), mutator(cluster, rewrite_image, ["replicasets"], ["CREATE"]):
        cluster.create(workload("Deployment", "web", image.name, replicas=0))

        assert cluster.wait_for(lambda: len(cluster.items("ReplicaSet")) >= 24)
        cluster.delete("Deployment", "web")


def test_a_storm_is_stopped_explained_and_recovers(cluster, image, willrun):
    counted = willrun.metric("willrun_findings_total", check="replicaset-storm", action="deny")
    cluster.create(workload("Deployment", "web", image.name))
    running = mark_ready(cluster, cluster.wait_for(lambda: cluster.items("Pod"))[0])

    with mutator(cluster, rewrite_image, ["replicasets"], ["CREATE"]) as suspect:
        cluster.kubectl("set", "env", "deployment/web", "A=1")
        wait_for_denial(cluster)
        cluster.wait_for(lambda: cluster.items("Event", fields="source=willrun,reason=ReplicasetStorm"))

        assert len(cluster.items("ReplicaSet")) == 1 + 3
        described = cluster.kubectl("describe", "deployment/web").stdout
        assert "Something changes spec.template.spec.containers[0].image on the ReplicaSets" in described
        assert suspect in described
        assert "deletionTimestamp" not in cluster.get("Pod", running["metadata"]["name"])["metadata"]
        assert willrun.metric("willrun_findings_total", check="replicaset-storm", action="deny") > counted

    def has_the_wanted_revision(replica_set):
        return image_of(replica_set) == image.pinned and "env" in pod_spec(replica_set)["containers"][0]

    assert cluster.wait_for(lambda: any(map(has_the_wanted_revision, cluster.items("ReplicaSet"))), timeout=120)


def test_a_mutator_that_writes_a_new_value_each_time_is_stopped_too(cluster, image):
    with mutator(cluster, stamp_each_anew, ["replicasets"], ["CREATE"]):
        cluster.create(workload("Deployment", "web", image.name, replicas=0))

        assert "Something changes spec.template.metadata.annotations.stamp on" in wait_for_denial(cluster)
        assert len(cluster.items("ReplicaSet")) == 3


@pytest.mark.parametrize("values", [range(30), [0, 1, 2] * 10], ids=["all new", "back and forth"])
def test_thirty_quick_edits_with_an_old_high_collision_count_are_never_denied(cluster, image, willrun, values):
    counted = willrun.metric("willrun_findings_total", check="replicaset-storm")
    cluster.create(workload("Deployment", "web", image.name, replicas=0, spec={"revisionHistoryLimit": 50}))
    cluster.patch("Deployment", "web", {"status": {"collisionCount": 2879}}, subresource="status")

    for value in values:
        edit = {"spec": {"template": {"metadata": {"annotations": {"edit": str(value)}}}}}
        generation = cluster.patch("Deployment", "web", edit)["metadata"]["generation"]

    cluster.wait_for(lambda: cluster.get("Deployment", "web")["status"]["observedGeneration"] >= generation)
    assert willrun.metric("willrun_findings_total", check="replicaset-storm") == counted
    assert len(cluster.items("ReplicaSet")) > 3
    assert cluster.get("Deployment", "web")["status"]["collisionCount"] >= 2879
