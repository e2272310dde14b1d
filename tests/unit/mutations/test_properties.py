"""What holds for every patch. `judge` applies each one, so a patch that does not apply fails them all."""

import copy
import json

import jsonpatch
from hypothesis import given
from hypothesis import strategies as st

from testbed.objects import ARCH, WORKLOAD_KINDS, pod_spec, template, workload
from tests.cluster.rollouts import ARM, OWN, PIN, RECORD
from tests.unit.mutations.catalogue import HOST, Catalogue
from webhook._model import kinds
from webhook._model.workload import Workload
from webhook._mutations.draft import Draft

TAGS = [f"{HOST}/app:1", f"{HOST}/app:2", f"{HOST}/tool"]
USERS_DIGEST = Catalogue().push(TAGS[0])
DIGEST = USERS_DIGEST.partition("@")[2]
EVERYTHING = {"operator": "Exists"}
ALL_TOLERATIONS = [ARM, OWN, OWN | {"x-future": 1}, {"key": "spot", "value": "true"}]

images = st.sampled_from([*TAGS, USERS_DIGEST, f"{HOST}/missing:1", "auto", "Not An Image"])
policies = st.fixed_dictionaries(
    {},
    optional={
        "mode": st.sampled_from(["enforce", "enforce", "warn", "audit"]),
        "target": st.sampled_from(["template", "pod"]),
        "digests": st.just({"pin": False}),
        "tolerations": st.just({"allow": []}),
        "exemptions": st.just([{"names": ["web"]}]),
    },
)
anything = st.recursive(
    st.none() | st.integers(0, 2) | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["app", "image", "digest"]), inner),
    max_leaves=4,
)
forged_pins = st.fixed_dictionaries({"image": images, "digest": st.sampled_from([DIGEST, "sha256:" + "0" * 64])})
records = st.text(max_size=20) | st.fixed_dictionaries(
    {
        "version": st.just(1),
        "tolerations": anything | st.lists(st.sampled_from([EVERYTHING, {"key": "dedicated"}, *ALL_TOLERATIONS])),
        "pins": anything | st.dictionaries(st.sampled_from(["app", "setup", "gone"]), forged_pins),
    }
).map(json.dumps)


@st.composite
def manifests(draw, kind):
    obj = workload(kind, "web", draw(images), container={"x-future": {"a/b": None}}, spec={"x-future": [1]})
    parts = {
        "nodeSelector": st.sampled_from([{ARCH: "arm64"}, {ARCH: "arm64"}, {"pool": "gpu"}]),
        "tolerations": st.none() | st.lists(st.sampled_from(ALL_TOLERATIONS), max_size=3),
        "initContainers": images.map(lambda image: [{"name": "setup", "image": image}]),
    }
    pod_spec(obj).update(draw(st.fixed_dictionaries({}, optional=parts)))
    annotations = draw(st.sampled_from([None, {}, {"team": "shop"}, {PIN: "true"}, {PIN: "false"}]))
    template(obj)["metadata"]["annotations"] = annotations
    if kind != "Pod" and annotations is None and draw(st.booleans()):
        del template(obj)["metadata"]
    return copy.deepcopy(obj)


any_manifest = st.sampled_from(WORKLOAD_KINDS).flatmap(manifests)
two_manifests = st.sampled_from(WORKLOAD_KINDS).flatmap(lambda kind: st.tuples(manifests(kind), manifests(kind)))


def registry_after(pushes):
    catalogue = Catalogue()
    for name in TAGS * pushes:
        catalogue.push(name)
    return catalogue


def without_our_parts(obj):
    obj = copy.deepcopy(obj)
    spec, metadata = pod_spec(obj), template(obj).pop("metadata", {})
    spec["tolerations"] = [one for one in spec.get("tolerations") or () if one != ARM]
    for container in (*spec["containers"], *spec.get("initContainers", ())):
        container["image"] = container["image"].partition("@")[0]
    annotations = {key: value for key, value in (metadata.pop("annotations", None) or {}).items() if key != RECORD}
    return obj, metadata, annotations


def as_decoded(obj):
    """The API server does not tell empty from absent."""
    obj = copy.deepcopy(obj)
    metadata = template(obj).setdefault("metadata", {})
    metadata["annotations"] = metadata.get("annotations") or {}
    pod_spec(obj)["tolerations"] = pod_spec(obj).get("tolerations") or []
    return obj


@given(any_manifest, policies, st.booleans())
def test_a_create_changes_only_our_parts_and_a_second_pass_nothing(judge, obj, policy, is_owned):
    if is_owned:
        owner = {"apiVersion": "shop.test/v1", "kind": "Store", "name": "web", "uid": "1", "controller": True}
        obj["metadata"]["ownerReferences"] = [owner]
    submitted = copy.deepcopy(obj)

    stored = judge(obj, policy=policy, images=registry_after(1)).stored

    assert obj == submitted
    assert without_our_parts(stored) == without_our_parts(obj)
    assert judge(stored, policy=policy, images=registry_after(2)).mutation.patch == []
    if policy.get("mode", "enforce") != "enforce" or (is_owned and obj["kind"] != "Pod"):
        assert stored == obj


@given(any_manifest, policies, st.booleans())
def test_the_same_manifest_gives_what_is_stored_whatever_has_changed_since(judge, obj, policy, keeps_record):
    old = judge(obj, images=registry_after(1)).stored
    obj = as_decoded(obj)
    if keeps_record:  # As apply does, and replace does not.
        template(obj)["metadata"] = template(as_decoded(old))["metadata"]

    again = judge(obj, old=old, policy=policy, images=registry_after(2), field_manager="kubectl")

    assert as_decoded(again.stored) == as_decoded(old)
    assert (again.mutation.changes, again.denial) == ([], None)


@given(two_manifests, policies, st.sampled_from(["helm", "kubectl-rollout", ""]))
def test_an_update_changes_only_our_parts_and_a_second_pass_nothing(judge, pair, policy, manager):
    old, new = judge(pair[0], images=registry_after(1)).stored, pair[1]
    request = {"old": old, "policy": policy, "images": registry_after(2), "field_manager": manager}

    stored = judge(new, **request).stored

    assert without_our_parts(stored) == without_our_parts(new)
    assert judge(stored, **request).mutation.patch == []


@given(any_manifest, records, policies)
def test_a_garbled_or_forged_record_gains_no_toleration_and_no_digest(judge, obj, record, policy):
    old = as_decoded(obj)
    template(old)["metadata"]["annotations"][RECORD] = record
    catalogue = registry_after(2)

    for stored in (
        judge(old, policy=policy, images=catalogue).stored,
        judge(obj, old=old, policy=policy, images=catalogue, field_manager="helm").stored,
    ):
        assert all(one in [ARM, *pod_spec(old)["tolerations"]] for one in pod_spec(stored).get("tolerations") or ())
        assert "0" * 64 not in pod_spec(stored)["containers"][0]["image"]
        assert without_our_parts(stored)[1:] == without_our_parts(obj)[1:]


@given(*[st.lists(st.sampled_from(ALL_TOLERATIONS), max_size=5)] * 2)
def test_any_list_of_tolerations_can_be_patched_into_any_other(current, wanted):
    pod = workload("Pod", "web", "auto", tolerations=current)

    patch = Draft({("spec", "tolerations"): wanted}).patch(Workload(kinds.POD, pod).template)

    assert jsonpatch.apply_patch(pod, patch)["spec"].get("tolerations", []) == wanted
