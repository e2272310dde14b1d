"""Which build an update gets: the tag's, the stored one, or that of a retained revision."""

import copy

import pytest

from testbed.objects import image_of, pod_spec, template
from tests.cluster.rollouts import PIN, ROLLING_KINDS, with_env
from tests.unit.mutations.catalogue import HOST, NAME
from tests.unit.mutations.manifests import STAMP, release
from tests.unit.mutations.owned import revision_of
from webhook._engine.messages import mutation_warnings


@pytest.fixture
def deploy(judge, images):
    """Each call is a Helm upgrade, just after a new build was pushed to the same tag."""
    history = []

    def run(manifest, manager="helm", **settings):
        run.newest = images.push(NAME)
        revisions = [revision_of(one, number) for number, one in enumerate(history, 9)]
        old = history[-1] if history else None
        result = judge(manifest, *revisions, old=old, images=images, field_manager=manager, **settings)
        history.append(result.stored)
        run.said = mutation_warnings(result.mutation)
        return result.stored

    return run


@pytest.mark.parametrize("kind", ROLLING_KINDS)
def test_an_earlier_manifest_gets_the_pins_of_the_newest_revision_like_it(deploy, kind):
    deploy(release(1, kind))
    refreshed = deploy(release(1, kind, "monday"))
    deploy(release(2, kind, "tuesday"))

    assert image_of(deploy(release(1, kind, "tuesday"))) == image_of(refreshed)
    assert deploy.said == [f"this is the template of revision 10 again, so willrun pinned {image_of(refreshed)}"]


def test_a_restart_refreshes_even_a_template_that_was_there_before(deploy):
    deploy(release(1))
    deploy(release(2))

    assert image_of(deploy(release(1, stamp="now"))) == deploy.newest


def test_dropping_the_restart_stamp_does_not_bring_the_old_build_back(deploy):
    deploy(release(1))
    deploy(release(1, stamp="monday"))

    assert image_of(deploy(release(1))) == deploy.newest


def test_an_edit_that_still_carries_its_pin_keeps_it(deploy):
    deploy(release(1))
    edited = copy.deepcopy(deploy(release(2)))
    pod_spec(edited)["containers"][0] |= with_env(1)

    assert deploy(edited, "kubectl-set") == edited


def test_a_pruned_build_gives_way_to_the_tag(deploy, images):
    first = deploy(release(1))
    deploy(release(2))
    images.set(image_of(first), None)

    assert (image_of(deploy(release(1))), deploy.said) == (deploy.newest, [f"willrun pinned {deploy.newest}"])


@pytest.mark.parametrize("wish", [None, "true"])
def test_a_revision_with_no_pin_comes_back_as_it_was_unless_pins_are_asked_for(deploy, wish):
    first = deploy(release(1), policy={"digests": {"pin": False}})
    deploy(release(2))

    again = deploy(release(1, annotations=wish and {PIN: wish}))

    assert image_of(again) == deploy.newest if wish else template(again) == template(first)


def test_undo_is_stored_as_sent_and_any_other_update_with_no_manager_is_not(deploy):
    first = deploy(release(1), policy={"mode": "warn"})
    deploy(release(2))

    assert deploy(first, "") == first
    assert image_of(deploy(release(3), "")) == deploy.newest


def test_unpin_is_stored_as_sent(deploy):
    deploy(release(1))

    assert deploy(release(1), "willrun-unpin") == release(1)


def test_the_pin_annotation_alone_pins_and_unpins(deploy):
    first = deploy(release(1))

    bare = deploy(release(1, annotations={PIN: "false"}))
    assert (image_of(bare), pod_spec(bare)["tolerations"]) == (NAME, pod_spec(first)["tolerations"])
    assert image_of(deploy(release(1, annotations={PIN: "true"}), policy={"target": "pod"})) == NAME
    deploy(release(1))
    pinned = deploy(release(1, annotations={PIN: "true"}))
    assert image_of(pinned) == deploy.newest
    assert deploy(release(1, annotations={PIN: "true"})) == pinned


def test_a_tag_that_is_edited_in_front_of_our_digest_is_pinned_anew(deploy, images):
    edited = copy.deepcopy(deploy(release(1)))
    pod_spec(edited)["containers"][0]["image"] = image_of(edited).replace(":1@", ":2@")
    newer = images.push(f"{HOST}/app:2")

    assert image_of(deploy(edited, "kubectl-edit")) == newer
    assert deploy.said == [f"stale-digest: the tag changed and its pin did not, so willrun pinned {newer}"]


def test_a_change_that_resolves_to_the_stored_build_announces_no_pin(judge, images):
    images.push(NAME)
    old = judge(release(1), images=images).stored

    result = judge(release(2), old=old, images=images, field_manager="helm")

    assert (image_of(result.stored), result.mutation.changes) == (image_of(old), [])


def test_a_restart_refreshes_the_pin_that_the_template_carries(deploy):
    restarted = copy.deepcopy(deploy(release(1)))
    template(restarted)["metadata"]["annotations"][STAMP] = "now"

    assert image_of(deploy(restarted, "kubectl-rollout")) == deploy.newest


@pytest.mark.parametrize("wishes", [("true", None), ("false", "false")], ids=["dropped", "unchanged"])
def test_a_pin_annotation_that_asks_nothing_new_leaves_the_template_alone(judge, images, wishes):
    images.push(NAME)
    old = judge(release(1), images=images).stored
    old["metadata"]["annotations"] = {PIN: wishes[0]}

    result = judge(release(1, annotations=wishes[1] and {PIN: wishes[1]}), old=old, images=images, field_manager="helm")

    assert template(result.stored) == template(old)


def test_the_pin_annotation_unpins_a_template_even_once_pods_are_the_target(deploy):
    deploy(release(1))

    assert image_of(deploy(release(1, annotations={PIN: "false"}), policy={"target": "pod"})) == NAME
