"""What gets no pin or no change at all, each beside the nearest case that does."""

import pytest

from testbed.objects import image_of, node, template, workload
from tests.cluster.rollouts import PIN, on_arm, with_env
from tests.unit.mutations.catalogue import HOST, NAME
from tests.unit.mutations.manifests import managed
from tests.unit.mutations.owned import owned_by, pod_of, stored
from webhook._engine.messages import mutation_warnings
from webhook._model.knowledge import Cause, Unknown

ON_PODS = {"target": "pod"}


@pytest.mark.parametrize(
    ("kind", "has_hash", "is_changed"),
    [("ReplicaSet", True, False), ("ReplicaSet", False, True), ("Deployment", True, True)],
)
def test_a_replicaset_that_a_deployment_may_adopt_is_not_changed(judge, kind, has_hash, is_changed):
    obj = on_arm(kind, NAME)
    template(obj)["metadata"]["labels"] |= {"pod-template-hash": "abc"} if has_hash else {}

    assert bool(judge(obj).mutation.patch) == is_changed


def test_a_template_that_a_controller_owns_is_not_changed(judge):
    owner, job = stored(on_arm("CronJob", NAME)), on_arm("Job", NAME)
    job["metadata"] |= owned_by(owner)

    assert judge(job, owner).mutation.patch == []


def test_a_controllers_pod_gets_nothing_once_it_exists(judge, images):
    images.push(NAME)
    owner = stored(on_arm("StatefulSet", NAME))

    assert judge(pod_of(owner), owner, old=pod_of(owner), images=images, policy=ON_PODS).mutation.patch == []


@pytest.mark.parametrize(
    ("kind", "manager", "target", "is_pinned"),
    [
        ("Pod", "kubectl", "auto", True),
        ("Pod", "platform", "auto", False),
        ("Pod", "platform", "pod", False),
        ("Pod", "platform", "template", True),
        ("Deployment", "platform", "template", True),
    ],
)
def test_what_a_tool_may_compare_is_pinned_only_if_the_policy_insists(judge, images, kind, manager, target, is_pinned):
    pinned = images.push(NAME)
    manifest = managed(workload(kind, "web", NAME), {"manager": manager})

    result = judge(manifest, images=images, policy={"target": target})

    assert image_of(result.stored) == (pinned if is_pinned else NAME)


def test_a_workload_that_a_tool_adopts_loses_its_pin_with_the_next_change(judge, images):
    images.push(NAME)
    old = judge(on_arm("Deployment", NAME), images=images).stored
    changed = managed(on_arm("Deployment", NAME, container=with_env(2)), {"manager": "platform"})

    assert judge(changed, old=old, images=images, field_manager="platform").stored == changed


@pytest.mark.parametrize(("wish", "policy"), [("true", {}), (None, {"digests": {"pin": False}} | ON_PODS)])
def test_a_pod_is_not_pinned_where_its_template_is_the_target_or_pins_are_off(judge, images, wish, policy):
    images.push(NAME)
    owner = stored(workload("StatefulSet", "web", NAME, annotations=wish and {PIN: wish}))

    assert judge(pod_of(owner), owner, images=images, policy=policy).mutation.patch == []


def test_a_tag_of_which_a_node_holds_its_own_build_is_not_pinned(judge, images):
    images.push(NAME)
    holder = node("holder")
    holder["status"]["images"] = [{"names": [NAME]}]
    owner = stored(workload("StatefulSet", "web", NAME))

    assert judge(owner, holder, images=images).mutation.patch == []
    assert judge(pod_of(owner), owner, holder, images=images, policy=ON_PODS).mutation.patch == []


def test_a_registry_that_is_never_pinned_earns_no_warning_of_a_missed_pin(judge, images):
    images.set(NAME, Unknown(Cause.TIMEOUT, "it is slow"))
    owner, policy = stored(workload("StatefulSet", "web", NAME)), {"registries": [{"host": HOST, "pin": False}]}

    assert mutation_warnings(judge(owner, images=images, policy=policy).mutation) == []
    assert mutation_warnings(judge(pod_of(owner), owner, images=images, policy=policy | ON_PODS).mutation) == []


def test_warn_mode_says_what_it_would_do_and_does_nothing(judge, images):
    pinned = images.push(NAME)

    mutation = judge(workload("Deployment", "web", NAME), images=images, policy={"mode": "warn"}).mutation

    assert (mutation.patch, mutation_warnings(mutation)) == ([], [f"willrun would pin {pinned}"])
