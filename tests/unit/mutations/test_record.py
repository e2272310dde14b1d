"""The record, and what it lets willrun tell from the user's own."""

import copy
import json

import pytest

from testbed.objects import image_of, pod_spec, template
from tests.cluster.rollouts import ARM, PIN, RECORD, on_arm, with_env
from tests.unit.mutations.catalogue import HOST, NAME
from tests.unit.mutations.manifests import STAMP
from webhook._model.knowledge import Cause, Unknown

DIGEST = "sha256:" + "ab" * 32
# Users' clusters hold this text. Never edit it to make a test pass.
VERSION_1 = (
    '{"pins":{"app":{"digest":"sha256:abababababababababababababababababababababababababababababababab",'
    '"image":"127.0.0.1:5000/app:1"}},'
    '"tolerations":[{"effect":"NoSchedule","key":"kubernetes.io/arch","operator":"Equal","value":"arm64"}],"version":1}'
)


def test_a_stored_version_1_record_is_read(judge):
    old = on_arm("Deployment", f"{NAME}@{DIGEST}", tolerations=[ARM], template_annotations={RECORD: VERSION_1})

    assert judge(on_arm("Deployment", NAME), old=old, field_manager="kubectl-replace").stored == old


def test_that_is_also_what_is_written(judge, images):
    digest = images.push(NAME).partition("@")[2]

    stored = judge(on_arm("Deployment", NAME), images=images).stored

    assert template(stored)["metadata"]["annotations"] == {RECORD: VERSION_1.replace(DIGEST, digest)}


@pytest.mark.parametrize("record", ["{", "[]", VERSION_1.replace('"version":1', '"version":2'), "[" * 5000])
def test_under_a_record_that_cannot_be_read_every_part_is_the_users(judge, images, record):
    pinned = images.push(NAME)
    images.push(NAME)
    obj = on_arm("Deployment", pinned, tolerations=[ARM], template_annotations={RECORD: record})

    assert pod_spec(judge(obj, images=images, policy={"digests": {"pin": False}}).stored) == pod_spec(obj)


def test_a_digest_that_the_user_copied_into_their_manifest_is_theirs(judge, images):
    pinned = images.push(NAME)
    old = judge(on_arm("Deployment", NAME), images=images).stored
    applied = {"kubectl.kubernetes.io/last-applied-configuration": json.dumps(on_arm("Deployment", pinned))}
    old["metadata"]["annotations"] = applied
    images.push(NAME)
    restarted, unpinning = copy.deepcopy(old), copy.deepcopy(old)
    template(restarted)["metadata"]["annotations"][STAMP] = "now"
    unpinning["metadata"]["annotations"][PIN] = "false"

    for new in (restarted, unpinning):
        assert image_of(judge(new, old=old, images=images, field_manager="kubectl-patch").stored) == pinned


def test_our_digest_does_not_follow_an_edit_to_another_image(judge, images):
    digest = images.push(NAME).partition("@")[2]
    old = judge(on_arm("Deployment", NAME), images=images).stored
    new = copy.deepcopy(old)
    pod_spec(new)["containers"][0]["image"] = f"{HOST}/private:1@{digest}"
    for name in (f"{HOST}/private:1", image_of(new)):
        images.set(name, Unknown(Cause.UNAUTHORIZED, "refused"))

    assert image_of(judge(new, old=old, images=images, field_manager="kubectl-edit").stored) == f"{HOST}/private:1"


def test_a_toleration_outlives_its_pool_scaling_to_zero(judge):
    old = judge(on_arm("Deployment", NAME)).stored

    result = judge(on_arm("Deployment", NAME, container=with_env(2)), old=old, nodes=[], field_manager="helm")

    assert (pod_spec(result.stored)["tolerations"], result.mutation.changes) == ([ARM], [])


def test_what_the_release_pinned_under_a_custom_manager_stays_until_the_template_changes(judge):
    old = on_arm("Deployment", f"{NAME}@{DIGEST}", tolerations=[ARM], template_annotations={RECORD: VERSION_1})
    same, changed = on_arm("Deployment", NAME), on_arm("Deployment", NAME, container=with_env(2))
    for obj in (old, same, changed):
        obj["metadata"]["managedFields"] = [{"manager": "platform"}]

    assert judge(same, old=old, field_manager="platform").stored == old
    assert judge(changed, old=old, field_manager="platform").stored == changed


@pytest.mark.parametrize(("has_record", "left"), [(False, [ARM]), (True, None)], ids=["copied", "exported whole"])
def test_a_toleration_in_the_users_manifest_is_theirs_unless_the_record_came_with_it(judge, has_record, left):
    old = judge(on_arm("Deployment", NAME)).stored
    manifest = old if has_record else on_arm("Deployment", NAME, tolerations=[ARM])
    old["metadata"]["annotations"] = {"kubectl.kubernetes.io/last-applied-configuration": json.dumps(manifest)}
    moved = copy.deepcopy(old)
    del pod_spec(moved)["nodeSelector"]

    assert pod_spec(judge(moved, old=old, field_manager="kubectl-edit").stored).get("tolerations") == left


@pytest.mark.parametrize(
    ("selector", "policy"), [({"pool": "other"}, {}), (None, {"tolerations": {"allow": []}})], ids=["moved", "banned"]
)
def test_a_toleration_does_not_outlive_its_selector_or_the_policy_that_allowed_it(judge, selector, policy):
    old, new = judge(on_arm("Deployment", NAME)).stored, on_arm("Deployment", NAME, container=with_env(2))
    pod_spec(new)["nodeSelector"] = selector or pod_spec(new)["nodeSelector"]

    assert "tolerations" not in pod_spec(judge(new, old=old, nodes=[], policy=policy, field_manager="helm").stored)
