import copy

import pytest

from testbed.objects import pod_spec, template, workload
from webhook._model.request import Operation

OWNER = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "uid": "d-1", "controller": True}


def deployment(**status):
    stored = workload("Deployment", "web", "app:1")
    stored["metadata"]["uid"] = OWNER["uid"]
    return stored | {"status": status}


def replica_set(suffix, image="mirror/app:1", owner=OWNER, **annotations):
    made = workload("ReplicaSet", "web", image, template_annotations=annotations)
    made["metadata"] |= {"name": f"web-{suffix}", "labels": {"app": "web"}, "ownerReferences": [owner]}
    template(made)["metadata"]["labels"]["pod-template-hash"] = str(suffix)
    return made


def hook(name, resource):
    rule = {"apiGroups": ["apps"], "resources": [resource], "operations": ["CREATE"]}
    return {
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "MutatingWebhookConfiguration",
        "metadata": {"name": "theirs-" + resource},
        "webhooks": [{"name": name, "rules": [rule]}],
    }


def test_the_fourth_twin_is_denied_with_the_field_and_the_suspects(judge):
    hooks = hook("mirror.example.com", "replicasets"), hook("other.example.com", "deployments")

    result = judge(replica_set("new"), deployment(), *map(replica_set, range(3)), *hooks)

    assert result.denial.splitlines() == [
        "ReplicaSet default/web-new would feed a ReplicaSet storm:",
        "  replicaset-storm: Something changes spec.template.spec.containers[0].image on the ReplicaSets of "
        "Deployment web, so none matches it, and it has made 3 such ReplicaSets already.",
        "  Stop the mutator from changing ReplicaSets. "
        "These mutating webhooks match them: mirror.example.com (in theirs-replicasets).",
        "  If it does not resume then, run: kubectl -n default rollout restart deployment/web",
        '  To admit it anyway, give the Deployment the annotation willrun.dev/allow: "replicaset-storm"',
    ]


@pytest.mark.parametrize(
    ("new", "siblings"),
    [
        (replica_set("new"), [replica_set(0), replica_set(1)]),
        (replica_set(2), [replica_set(0), replica_set(1), replica_set(2)]),
        (replica_set("new", "app:1"), [replica_set(n, "app:1") for n in range(3)]),
        (replica_set("new"), [replica_set(n, f"mirror/app:0.{n}") for n in range(3)]),
        (replica_set("new"), [replica_set(n, owner=OWNER | {"uid": "earlier"}) for n in range(3)]),
        (replica_set("new", owner=OWNER | {"uid": "earlier"}), [replica_set(n) for n in range(3)]),
    ],
    ids=["two twins", "a retry of the third", "it matches", "old revisions", "another's twins", "a deleted owner"],
)
def test_what_is_no_storm(judge, new, siblings):
    assert judge(new, deployment(), *siblings).actions == {}


@pytest.mark.parametrize(("siblings", "actions"), [(2, {}), (3, {"replicaset-storm": "deny"})])
def test_a_mutator_that_writes_a_new_value_each_time_is_known_by_the_repeated_name(judge, siblings, actions):
    stamped = [replica_set(n, "app:1", stamp=str(n)) for n in range(siblings)]

    assert judge(replica_set(0, "app:1", stamp="again"), deployment(), *stamped).actions == actions
    assert judge(replica_set("new", "app:1", stamp="again"), deployment(), *stamped).actions == {}


def test_an_update_of_a_twin_passes_so_that_it_can_be_scaled_down(judge):
    twins = [replica_set(n) for n in range(4)]
    scaled = copy.deepcopy(twins[0])
    scaled["spec"]["replicas"] = 0

    assert judge(scaled, deployment(), *twins, old=twins[0]).actions == {}


def test_the_annotation_on_the_deployment_lets_it_through(judge):
    owner = deployment()
    owner["metadata"]["annotations"] = {"willrun.dev/allow": "replicaset-storm"}

    assert judge(replica_set("new"), owner, *map(replica_set, range(3))).actions == {"replicaset-storm": "warn"}


def test_an_audit_finds_a_storm_only_while_no_replica_set_matches(judge):
    twins, stormy = [replica_set(n) for n in range(3)], deployment(collisionCount=3)
    paused = copy.deepcopy(stormy)
    paused["spec"]["paused"] = True

    def audit(stored, *others):
        return judge(stored, *others, operation=Operation.AUDIT).actions

    assert pod_spec(stormy) != pod_spec(twins[0])
    assert audit(stormy, *twins) == {"replicaset-storm": "deny"}
    assert audit(stormy, *twins, replica_set("good", "app:1")) == {}
    assert audit(stormy, *twins[:2]) == {}
    assert audit(paused, *twins) == {}
    assert audit(deployment(), *twins) == {}


def test_only_an_audit_judges_the_deployment_and_only_a_deployments_replica_set_is_judged(judge):
    twins, stormy = [replica_set(n) for n in range(3)], deployment(collisionCount=3)
    rollout = OWNER | {"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout"}

    assert judge(stormy, *twins, old=stormy).actions == {}
    assert judge(replica_set("new", owner=rollout), deployment(), *twins).actions == {}
