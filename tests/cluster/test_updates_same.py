"""The same manifest again changes nothing that is stored."""

import pytest

from testbed.objects import image_of, pod_spec, template
from tests.cluster.rollouts import (
    ARM,
    OWN,
    PIN,
    RECORD,
    VERBS,
    on_arm,
    pods,
    revision_count,
    send,
    settled,
    stored_template,
    tolerations,
    with_env,
)


@pytest.mark.parametrize("own", [[], [OWN]], ids=["no tolerations", "own tolerations"])
@pytest.mark.parametrize("verb", VERBS)
def test_a_deployment_keeps_its_template_whatever_the_tag_and_policy_now_say(
    cluster, registry, image, policy, verb, own
):
    manifest = on_arm("Deployment", image.name, tolerations=own)
    send(cluster, verb, manifest)
    first = settled(cluster, "Deployment")
    assert (image_of(first), tolerations(first)) == (image.pinned, [*own, ARM])
    registry.move_tag(image)

    for keys in ({}, {"mode": "audit"}, {"target": "pod", "digests": {"pin": False}, "tolerations": {"allow": []}}):
        policy(keys)
        assert not send(cluster, verb, manifest).warnings or keys
        assert template(settled(cluster, "Deployment")) == template(first)
    cluster.kubectl("scale", "deployment/web", "--replicas=2")

    assert template(settled(cluster, "Deployment")) == template(first)
    assert revision_count(cluster, "Deployment") == 1
    assert [image_of(pod) for pod in pods(cluster, 2)] == [image.pinned] * 2


def test_kubectl_diff_shows_nothing_after_the_tag_has_moved(cluster, registry, image):
    manifest = on_arm("Deployment", image.name, tolerations=[OWN], replicas=0)
    cluster.apply(manifest)
    settled(cluster, "Deployment")
    registry.move_tag(image)

    assert cluster.kubectl("diff", "-f", "-", stdin=manifest).stdout == ""


@pytest.mark.parametrize("verb", ["client-side", "server-side"])
@pytest.mark.parametrize("kind", ["Job", "Pod"])
def test_a_job_or_bare_pod_can_be_applied_again(cluster, registry, image, kind, verb):
    manifest = on_arm(kind, image.name, tolerations=[OWN])
    send(cluster, verb, manifest)
    first = stored_template(cluster, kind)
    assert (first["spec"]["containers"][0]["image"], first["spec"]["tolerations"][-1]) == (image.pinned, ARM)
    registry.move_tag(image)

    send(cluster, verb, manifest)

    assert stored_template(cluster, kind) == first


def test_workloads_from_before_willrun_are_left_as_they_are(cluster, image, without_willrun):
    kinds = ("Deployment", "StatefulSet", "ReplicaSet", "DaemonSet", "Job", "CronJob", "Pod")
    manifests = [on_arm(kind, image.name) for kind in kinds]
    for manifest in manifests:
        name = manifest["metadata"]["name"] = manifest["kind"].lower()
        template(manifest)["metadata"]["labels"]["app"] = name
        manifest["spec"].get("selector", {}).get("matchLabels", {})["app"] = name
    manifests[1]["spec"]["podManagementPolicy"] = "Parallel"
    with without_willrun():
        cluster.apply(manifests)
        pods(cluster, 5)

    def specs():
        return [pod_spec(cluster.get(kind, kind.lower())) for kind in kinds if kind != "Pod"]

    before, everything = specs(), ",".join(kind.lower() for kind in kinds)
    cluster.apply(manifests)
    cluster.kubectl("label", everything, "--all", "team=shop")
    cluster.kubectl("scale", "deployment/deployment", "sts/statefulset", "rs/replicaset", "--replicas=2")

    assert {image_of(pod) for pod in pods(cluster, 8)} == {image.name}
    assert sum(ARM in tolerations(pod) for pod in pods(cluster, 8)) >= 3  # The others are healed in a while.
    assert specs() == before
    assert (len(cluster.items("ReplicaSet")), len(cluster.items("ControllerRevision"))) == (2, 2)
    cluster.kubectl("delete", "-f", "-", "--wait=false", stdin=manifests)
    cluster.wait_for(lambda: all("deletionTimestamp" in pod["metadata"] for pod in cluster.items("Pod")))


@pytest.mark.parametrize("where", ["annotations", "template_annotations"])
@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "CronJob"])
def test_the_pin_annotation_pins_and_unpins_in_one_rollout_each(cluster, image, policy, kind, where):
    policy(digests={"pin": False})
    cluster.apply(on_arm(kind, image.name))
    assert image_of(settled(cluster, kind)) == image.name

    for wish, expected, revisions in (("true", image.pinned, 2), ("false", image.name, 3)):
        cluster.apply([on_arm(kind, image.name, **{where: {PIN: wish}})] * 2)

        stored = settled(cluster, kind)
        assert (image_of(stored), tolerations(stored)) == (expected, [ARM])
        # Unpinning by the object's annotation leads back to the first revision.
        assert kind == "CronJob" or revision_count(cluster, kind) == (2 if where == "annotations" else revisions)


def test_a_toleration_lost_while_willrun_was_down_can_be_put_back_by_hand(cluster, image, without_willrun):
    manifest = on_arm("Deployment", image.name, tolerations=[OWN])
    cluster.apply(manifest)
    with without_willrun():
        cluster.apply(manifest)
    lost = settled(cluster, "Deployment")
    assert (image_of(lost), tolerations(lost)) == (image.name, [OWN])
    assert RECORD in template(lost)["metadata"]["annotations"]

    cluster.apply(manifest)
    assert template(settled(cluster, "Deployment")) == template(lost)
    cluster.patch("Deployment", "web", [{"op": "add", "path": "/spec/template/spec/tolerations/-", "value": ARM}])
    assert tolerations(settled(cluster, "Deployment")) == [OWN, ARM]


def test_in_warn_mode_a_change_keeps_the_toleration_and_runs_the_new_build(cluster, registry, image, policy):
    cluster.apply(on_arm("Deployment", image.name, tolerations=[OWN]))
    moved = registry.move_tag(image)
    policy(mode="warn")

    result = cluster.apply(on_arm("Deployment", image.name, tolerations=[OWN], container=with_env(2)))

    stored = settled(cluster, "Deployment")
    assert (image_of(stored), tolerations(stored)) == (image.name, [OWN, ARM])
    assert result.warnings == [f"willrun would pin {moved.pinned}"]


def test_moving_to_server_side_apply_needs_force_once_and_changes_nothing(cluster, image):
    manifest = on_arm("Deployment", image.name)
    cluster.apply(manifest)
    first = template(settled(cluster, "Deployment"))

    assert '.containers[name="app"].image' in cluster.apply(manifest, "--server-side", check=False).stderr
    cluster.apply(manifest, "--server-side", "--force-conflicts")
    cluster.apply(manifest, "--server-side")

    assert template(settled(cluster, "Deployment")) == first
