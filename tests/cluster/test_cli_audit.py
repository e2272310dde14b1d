"""On a control plane of its own with no webhook, where workloads can be broken and nodes added."""

import json

import pytest

from testbed import ROOT, objects
from testbed.pod_status import finish_terminating, mark_crash_looping, mark_ready
from testbed.processes import wait_for
from tests.unit.cli.invoke import findings, run
from webhook._cluster.api import PAGE_SIZE, ApiError
from webhook._commands.audit.publish import MOST_PER_NAMESPACE, REPORT
from webhook._model.objects import condition, dig, name_of


@pytest.fixture(scope="module")
def admin(bare_control_plane, registry):
    admin = bare_control_plane.cluster
    for name in ("old", "new"):
        admin.create(objects.node(name, labels={"pool": name}))
    for file in ("namespace", "rbac", "rbac-secrets", "audit"):
        admin.kubectl("apply", "-f", ROOT / f"manifests/{file}.yaml")
    admin.delete("CronJob", "willrun-audit", "willrun-system")
    data = {"policy.yaml": json.dumps({"registries": [registry.policy_entry]})}
    metadata = {"name": "willrun-policy", "namespace": "willrun-system"}
    admin.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})
    return admin


@pytest.fixture
def cluster(admin):
    namespace = admin.create_namespace()
    yield admin.in_namespace(namespace)
    admin.delete_namespace(namespace)


@pytest.fixture
def audit(cluster):
    """As the shipped CronJob's account, unless `by` is given."""
    account = cluster.as_service_account("willrun-audit", "willrun-system")
    return lambda *args, by=account: run(
        "audit", "--kubeconfig", by.kubeconfig, "-n", cluster.namespace, "-o", "json", *args
    )


def notes(result):
    return "\n".join(json.loads(result.stdout)["notes"])


def bound_pods(cluster, count):
    def bound():
        pods = [pod for pod in cluster.items("Pod") if pod["spec"].get("nodeName")]
        return pods if len(pods) == count else None

    return wait_for(bound, f"{count} bound Pods")


def budget(name, app, **spec):
    spec = {"selector": {"matchLabels": {"app": app}}, **spec}
    return {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": name}, "spec": spec}


def test_what_would_not_come_back_is_reported_once_for_each_top_level_workload(cluster, audit, registry, image):
    doomed = registry.push()
    cluster.kubectl("create", "secret", "generic", "token")
    cluster.apply(
        [
            objects.workload("Deployment", "tag", doomed.name, replicas=3),
            objects.workload(
                "StatefulSet", "secret", image.name, container={"envFrom": [{"secretRef": {"name": "token"}}]}
            ),
            objects.workload("Pod", "sound", image.name),
            objects.workload("Pod", "finished", doomed.name),
        ]
    )
    bound_pods(cluster, 6)
    cluster.patch("Pod", "finished", {"status": {"phase": "Succeeded"}}, subresource="status")
    before = audit()
    assert (findings(before), before.exit_code) == ([], 0)

    registry.delete_manifest(doomed)
    cluster.delete("Secret", "token")
    cluster.apply(objects.workload("CronJob", "pool", image.name, nodeSelector={"pool": "gone"}))
    after = audit()
    assert sorted(findings(after)) == [
        ("image-not-found", "deny", "tag"),
        ("missing-reference", "warn", "secret"),
        ("no-matching-node", "deny", "pool"),
    ]
    assert (after.exit_code, audit("--fail-on=never").exit_code) == (1, 0)
    assert "Judging workloads: 4" in after.stderr


def test_an_operators_like_pods_count_once(cluster, audit, image):
    owner = {"apiVersion": "example.test/v1", "kind": "Database", "name": "db", "uid": "1", "controller": True}
    for name in ("db-0", "db-1"):
        pod = objects.workload("Pod", name, image.name, nodeSelector={"pool": "gone"})
        pod["metadata"]["ownerReferences"] = [owner]
        cluster.create(pod)
    assert findings(audit(), "check", "name") == [("no-matching-node", "db-0")]


def test_reports_are_bounded_and_stale_ones_removed(cluster, audit, image):
    def broken(name):
        cluster.create(objects.workload("CronJob", name, image.name, nodeSelector={"pool": "gone"}))

    broken("first")
    assert "no report: the OpenReports CRD is not installed" in notes(audit("--report"))
    audit("--report")
    (event,) = cluster.items("Event", fields="source=willrun")
    assert (event["involvedObject"]["name"], event["reason"], event["count"]) == ("first", "NoMatchingNode", 2)

    cluster.install_crd_of(REPORT)
    audit("--report", "--dry-run")
    assert cluster.items("Report") == []
    for number in range(PAGE_SIZE):
        broken(f"more-{number}")
    assert audit("--report", "--fail-on=never").exit_code == 0
    (report,) = cluster.items("Report")
    assert (report["summary"]["fail"], len(report["results"])) == (PAGE_SIZE + 1, MOST_PER_NAMESPACE)
    first = report["results"][0]
    assert (first["policy"], first["result"], first["resources"][0]["name"]) == ("no-matching-node", "fail", "first")

    elsewhere = {"apiVersion": report["apiVersion"], "kind": "Report", "metadata": {"name": "another-tools"}}
    cluster.create(elsewhere)
    cluster.delete("CronJob", "")
    assert "removed 1 stale report" in notes(audit("--report"))
    assert list(map(name_of, cluster.items("Report"))) == ["another-tools"]


def test_drain_names_the_budgets_that_the_eviction_api_enforces(cluster, audit, image):
    apps = ("tight", "roomy", "twice", "sick")
    cluster.apply([objects.workload("Deployment", app, image.name, replicas=2, nodeName="old") for app in apps])
    pods = {pod["metadata"]["labels"]["app"]: pod for pod in bound_pods(cluster, 8)}
    for pod in cluster.items("Pod"):
        (mark_crash_looping if name_of(pod).startswith("sick") else mark_ready)(cluster, pod)
    cluster.apply([budget("tight", "tight", minAvailable=2), budget("twice-too", "twice", maxUnavailable=1)])
    cluster.apply([budget(app, app, maxUnavailable=1) for app in apps[1:]])
    wait_for(
        lambda: sum(dig(one, "status", "currentHealthy") or 0 for one in cluster.items("PodDisruptionBudget")) == 8
    )

    result = audit("--drain", "pool=old")
    blocking = [name for kind, name in findings(result, "kind", "name") if kind == "PodDisruptionBudget"]
    assert (sorted(blocking), result.exit_code) == (["sick", "tight", "twice", "twice-too"], 1)

    def is_evictable(pod):
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name_of(pod)}}
        try:
            cluster.api.request("POST", cluster.path("Pod", name_of(pod)) + "/eviction", {"dryRun": "All"}, eviction)
        except ApiError:
            return False
        return True

    assert [app for app in apps if is_evictable(pods[app])] == ["roomy"]
    assert findings(audit("--drain", "pool=new")) == []


def test_drain_names_the_workloads_with_nowhere_else_to_go(cluster, audit, image):
    term = {"matchExpressions": [{"key": "pool", "operator": "In", "values": ["old"]}]}
    prefers_old = {
        "nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": term}]}
    }
    cluster.apply(
        [
            objects.workload("Deployment", "tied", image.name, replicas=2, nodeSelector={"pool": "old"}),
            objects.workload("Deployment", "free", image.name, affinity=prefers_old),
            objects.workload("DaemonSet", "agent", image.name, nodeSelector={"pool": "old"}),
            objects.workload("Pod", "bare", image.name, nodeName="old"),
        ]
    )
    assert {pod["spec"]["nodeName"] for pod in bound_pods(cluster, 5)} == {"old"}
    result = audit("--drain", "pool=old")
    assert findings(result, "check", "kind", "name", "path") == [
        ("no-matching-node", "Deployment", "tied", "spec.template.spec.nodeSelector.pool")
    ]
    assert f"Nothing would replace {cluster.namespace}/bare" in notes(result)
    assert "That is every node" in notes(audit("--drain", "pool"))
    nothing = audit("--drain", "pool=typo")
    assert ("no node matches pool=typo" in nothing.stderr, nothing.exit_code) == (True, 2)


def stick(cluster, registry, **spec):
    """Returns the Pod that crash-loops on the first image, and the second image."""
    cluster.apply(objects.workload("StatefulSet", "web", registry.push().name, replicas=2, spec=spec))
    pod, fixed = mark_crash_looping(cluster, bound_pods(cluster, 1)[0]), registry.push().name
    wait_for(lambda: dig(cluster.get("StatefulSet", "web"), "status", "currentReplicas"))
    cluster.kubectl("set", "image", "statefulset/web", f"app={fixed}")
    wait_for(lambda: dig(cluster.get("StatefulSet", "web"), "status", "observedGeneration") == 2)
    return pod, fixed


def is_deleted(cluster):
    return "deletionTimestamp" in cluster.get("Pod", "web-0")["metadata"]


def test_unstick_deletes_the_pod_once_it_has_been_unready_for_long_enough(cluster, audit, registry):
    pod, fixed = stick(cluster, registry)
    assert "has not been unready for as long" in notes(audit("--unstick", by=cluster))
    since = {**condition(pod, "Ready"), "lastTransitionTime": "2020-01-01T00:00:00Z"}
    cluster.patch("Pod", "web-0", {"status": {"conditions": [since]}}, subresource="status")
    assert "would delete Pod web-0" in notes(audit("--unstick", "--dry-run", by=cluster))
    refused = audit("--unstick")
    assert ("cannot unstick StatefulSet" in refused.stderr, refused.exit_code) == (True, 2)
    assert not is_deleted(cluster)

    assert "deleted Pod web-0" in notes(audit("--unstick", by=cluster))
    finish_terminating(cluster)
    wait_for(lambda: [objects.image_of(pod) for pod in cluster.items("Pod")] == [fixed], "the new revision")


def test_unstick_spares_a_pod_that_would_return_on_the_old_revision(cluster, audit, registry):
    stick(cluster, registry, updateStrategy={"type": "RollingUpdate"})
    assert "it would return on the old revision" in notes(audit("--unstick", "--unready-for=0", by=cluster))
    assert not is_deleted(cluster)
