"""What the shipped accounts can do to a Pod, and all that they cannot."""

import pytest

from testbed import objects
from testbed.willrun import NAMESPACE
from webhook._cluster.api import ApiError

TOLERATION = {"key": "dedicated", "operator": "Exists", "effect": "NoSchedule"}
ADD_TOLERATION = {"op": "add", "path": "/spec/tolerations/-", "value": TOLERATION}
OWNER = {"apiVersion": "v1", "kind": "ConfigMap", "name": "gone", "uid": "1"}


def pod(name="web", **spec):
    made = objects.workload("Pod", name, "localhost/web:1")
    made["metadata"] |= {"labels": {"willrun.dev/skip": "true"}, "annotations": {"team": "shop"}}
    made["spec"] |= spec
    return made


def account(cluster, name):
    return cluster.as_service_account(name, NAMESPACE).in_namespace(cluster.namespace)


@pytest.mark.parametrize("name", ["willrun", "willrun-audit"])
def test_an_account_can_create_a_pod_only_as_a_dry_run(cluster, name):
    cluster.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name, "namespace": NAMESPACE}})
    ours = account(cluster, name)

    assert ours.dry_run(pod())[0]["spec"]["serviceAccountName"] == "default"
    with pytest.raises(ApiError, match="only as a dry run"):
        ours.create(pod())
    with pytest.raises(ApiError, match="only as a dry run"):
        ours.in_namespace("kube-public").create(pod())
    assert ours.apply(pod(), "--server-side", "--validate=false", check=False).code != 0
    assert cluster.items("Pod") == []


def test_the_webhook_can_add_a_toleration_and_its_record(cluster):
    bare = pod("bare", schedulerName="none")
    del bare["metadata"]["annotations"]
    for waiting in (pod(schedulerName="none"), bare):
        stored = cluster.create(waiting)
        annotations = stored["metadata"].get("annotations", {}) | {"willrun.dev/mutations": "{}"}
        patch = [ADD_TOLERATION, {"op": "add", "path": "/metadata/annotations", "value": annotations}]

        healed = account(cluster, "willrun").patch("Pod", stored["metadata"]["name"], patch)

        assert healed["spec"]["tolerations"] == [*stored["spec"]["tolerations"], TOLERATION]
        assert healed["metadata"]["annotations"] == annotations


def test_the_webhook_can_change_nothing_else(cluster):
    cluster.create(pod(schedulingGates=[{"name": "held"}]))
    ours = account(cluster, "willrun")
    changes = [
        ("replace", "/spec/containers/0/image", "localhost/other:1"),
        ("add", "/spec/activeDeadlineSeconds", 1),
        ("add", "/spec/nodeSelector", {"pool": "other"}),
        ("remove", "/spec/schedulingGates", None),
        ("replace", "/spec/tolerations/0/tolerationSeconds", 0),
        ("add", "/metadata/labels/app", "other"),
        ("remove", "/metadata/labels", None),
        ("add", "/metadata/annotations/other", "1"),
        ("replace", "/metadata/annotations/team", "other"),
        ("remove", "/metadata/annotations", None),
        ("add", "/metadata/finalizers", ["example.com/held"]),
        ("add", "/metadata/ownerReferences", [OWNER]),
    ]

    for op, path, value in changes:
        # Kubernetes itself allows each of these, so it is the guard that refuses.
        with pytest.raises(ApiError, match="willrun may"):
            ours.patch("Pod", "web", [ADD_TOLERATION, {"op": op, "path": path, "value": value}])
    for subresource in ("status", "ephemeralcontainers"):
        with pytest.raises(ApiError, match="cannot patch"):
            ours.patch("Pod", "web", {}, subresource=subresource)


def test_a_pod_that_has_a_node_is_out_of_reach(cluster):
    cluster.create(pod(nodeName=cluster.items("Node")[0]["metadata"]["name"]))

    with pytest.raises(ApiError, match="only while it has no node"):
        account(cluster, "willrun").patch("Pod", "web", [ADD_TOLERATION])


def test_the_hooks_pass_over_a_rehearsal_but_not_a_real_pod_that_claims_to_be_one(cluster, willrun):
    def reviews(send):
        before = willrun.metric("willrun_requests_total")
        send()
        return willrun.metric("willrun_requests_total") - before

    plain = objects.workload("Pod", "web", f"127.0.0.1:{willrun.port}/web:1")
    marked = plain | {"metadata": {"name": "web", "annotations": {"willrun.dev/rehearsal": "true"}}}

    assert reviews(lambda: account(cluster, "willrun").dry_run(plain)) == 0
    assert reviews(lambda: cluster.dry_run(marked)) == 0
    assert reviews(lambda: cluster.dry_run(plain)) > 0
    assert reviews(lambda: cluster.create(marked)) > 0


def test_the_hooks_conditions_hold_on_a_custom_workload_with_nothing_in_it(cluster, willrun):
    """Here a condition that fails would refuse the request. Volcano's resource has the same name as batch's."""
    cluster.install_crd("batch.volcano.sh", "Job", ["v1alpha1"])
    kind = "batch.volcano.sh/v1alpha1/Job"
    bare = {"generateName": "bare-", "labels": None, "annotations": None}
    before = {hook: willrun.metric("willrun_requests_total", hook=hook) for hook in ("mutate", "validate")}

    stored = cluster.create({"apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job", "metadata": bare})
    cluster.patch(kind, stored["metadata"]["name"], {"spec": 7})

    assert willrun.metric("willrun_requests_total", hook="mutate") == before["mutate"]
    assert willrun.metric("willrun_requests_total", hook="validate") == before["validate"] + 2
