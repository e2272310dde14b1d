"""Each row of the update table in docs/mutations.md, alone and with a later webhook that points images at a mirror."""

import pytest

from testbed.faulty_registry import FaultyRegistry
from testbed.mutator import mutator
from testbed.objects import image_of, pod_spec, template
from tests.cluster.rollouts import (
    ARM,
    OWN,
    PIN,
    ROLLING_KINDS,
    VERBS,
    on_arm,
    revision_count,
    send,
    settled,
    stored_template,
    tolerations,
    with_env,
    write_chart,
)


@pytest.fixture(params=["alone", "with a mirror webhook"])
def stored_as(request, cluster, registry, policy):
    """What an image that willrun let through is stored as."""
    if request.param == "alone":
        yield lambda text: text
        return
    with FaultyRegistry(registry) as mirror:

        def mirrored(text):
            return text.replace(f"{registry.host}/", f"{mirror.host}/")

        def rewrite(obj):
            if not obj["metadata"].get("ownerReferences"):
                pod_spec(obj)["containers"][0]["image"] = mirrored(image_of(obj))

        policy(registries=[mirror.policy_entry])
        with mutator(cluster, rewrite, ["deployments", "statefulsets", "daemonsets", "jobs", "pods"]):
            yield mirrored


def undo(cluster, kind, *flags):
    cluster.kubectl("rollout", "undo", f"{kind}/web", *flags)
    return template(settled(cluster, kind))


@pytest.mark.parametrize("verb", VERBS)
def test_the_same_manifest_keeps_the_pin_and_a_change_gets_the_new_build(cluster, registry, image, stored_as, verb):
    send(cluster, verb, on_arm("Deployment", image.name, tolerations=[OWN]))
    first = settled(cluster, "Deployment")
    assert image_of(first) == stored_as(image.pinned)
    moved = registry.move_tag(image)

    result = send(cluster, verb, on_arm("Deployment", image.name, tolerations=[OWN], replicas=2, labels={"a": "b"}))
    assert (template(settled(cluster, "Deployment")), result.warnings) == (template(first), [])

    result = send(cluster, verb, on_arm("Deployment", image.name, tolerations=[OWN], container=with_env(2)))
    changed = settled(cluster, "Deployment")
    assert (image_of(changed), tolerations(changed)) == (stored_as(moved.pinned), [OWN, ARM])
    assert result.warnings == [f"willrun pinned {moved.pinned}"]
    assert revision_count(cluster, "Deployment") == 2


def test_a_job_and_a_pod_keep_their_pins(cluster, registry, image, stored_as):
    manifests = [on_arm(kind, image.name, tolerations=[OWN]) for kind in ("Job", "Pod")]
    cluster.apply(manifests)
    first = [stored_template(cluster, kind) for kind in ("Job", "Pod")]
    assert {one["spec"]["containers"][0]["image"] for one in first} == {stored_as(image.pinned)}
    registry.move_tag(image)

    cluster.apply(manifests)

    assert [stored_template(cluster, kind) for kind in ("Job", "Pod")] == first


@pytest.mark.parametrize("kind", ROLLING_KINDS)
def test_restart_adds_and_refreshes_and_undo_returns_each_revision_untouched(
    cluster, registry, image, without_willrun, stored_as, kind
):
    manifest = on_arm(kind, image.name)
    with without_willrun():
        cluster.apply(manifest)
    before_willrun = template(settled(cluster, kind))
    cluster.apply(manifest)
    assert template(settled(cluster, kind)) == before_willrun

    cluster.kubectl("rollout", "restart", f"{kind}/web")
    second = settled(cluster, kind)
    assert (image_of(second), tolerations(second)) == (stored_as(image.pinned), [ARM])
    moved = registry.move_tag(image)
    # kubectl refuses a second restart within one second.
    cluster.wait_for(lambda: not cluster.kubectl("rollout", "restart", f"{kind}/web", check=False).code)
    third = settled(cluster, kind)
    assert image_of(third) == stored_as(moved.pinned)
    registry.move_tag(image)
    cluster.apply(manifest)
    assert template(settled(cluster, kind)) == template(third)

    assert undo(cluster, kind) == template(second)
    assert undo(cluster, kind) == template(third)
    assert undo(cluster, kind, "--to-revision=1") == before_willrun
    assert revision_count(cluster, kind) == 3


@pytest.mark.parametrize("kind", ROLLING_KINDS)
def test_undo_goes_between_revisions_that_differ_only_by_the_pin(cluster, image, stored_as, kind):
    cluster.apply(on_arm(kind, image.name))
    pinned = template(settled(cluster, kind))
    cluster.kubectl("annotate", f"{kind}/web", f"{PIN}=false")
    bare = settled(cluster, kind)
    assert image_of(bare) == stored_as(image.name)

    assert undo(cluster, kind) == pinned
    assert undo(cluster, kind) == template(bare)
    cluster.kubectl("annotate", f"{kind}/web", f"{PIN}=true", "--overwrite")
    assert image_of(settled(cluster, kind)) == stored_as(image.pinned)


@pytest.mark.parametrize("kind", ROLLING_KINDS)
def test_helm_upgrades_nothing_for_the_same_values_and_rolls_back_to_the_old_build(
    cluster, registry, image, stored_as, tmp_path, kind
):
    write_chart(tmp_path, on_arm(kind, image.name, tolerations=[OWN], container=with_env("v{{ .Values.release }}")))

    def helm(*args):
        said = cluster.helm(*args).stderr
        stored = settled(cluster, kind)
        assert tolerations(stored) == [OWN, ARM]
        return image_of(stored), revision_count(cluster, kind), "revision 1 again" in said

    assert helm("install", "web", tmp_path, "--set=release=1") == (stored_as(image.pinned), 1, False)
    bad = registry.move_tag(image)
    assert helm("upgrade", "web", tmp_path, "--set=release=1") == (stored_as(image.pinned), 1, False)
    assert helm("upgrade", "web", tmp_path, "--set=release=2") == (stored_as(bad.pinned), 2, False)
    assert helm("rollback", "web") == (stored_as(image.pinned), 2, True)


def test_editing_the_tag_in_front_of_our_digest_pins_the_new_tag(cluster, registry, image, stored_as):
    cluster.apply(on_arm("Deployment", image.name))
    newer = registry.push(f"{image.repository}:2")

    result = cluster.kubectl("set", "image", "deployment/web", f"app={newer.name}@{image.digest}")

    assert image_of(settled(cluster, "Deployment")) == stored_as(newer.pinned)
    assert result.warnings == [f"stale-digest: the tag changed and its pin did not, so willrun pinned {newer.pinned}"]


def test_a_new_restart_stamp_from_any_client_refreshes_the_pin(cluster, registry, image, stored_as):
    def stamp(value):
        metadata = {"annotations": {"kubectl.kubernetes.io/restartedAt": value}}
        cluster.patch("Deployment", "web", {"spec": {"template": {"metadata": metadata}}})
        return image_of(settled(cluster, "Deployment"))

    cluster.apply(on_arm("Deployment", image.name))
    second = registry.move_tag(image)
    assert stamp("monday") == stored_as(second.pinned)
    third = registry.move_tag(image)
    assert stamp("tuesday") == stored_as(third.pinned)
    registry.move_tag(image)
    assert stamp("monday") == stored_as(third.pinned)
