"""What a kubelet would report, for Pods on nodes that have none."""

from datetime import UTC, datetime

from testbed.cluster import Cluster
from webhook._model.objects import Json, name_of, namespace_of


def mark_ready(cluster: Cluster, pod: Json) -> Json:
    return _report(cluster, pod, ready=True, status={"restartCount": 0, "state": {"running": {}}})


def mark_crash_looping(cluster: Cluster, pod: Json) -> Json:
    status = {
        "restartCount": 12,
        "state": {"waiting": {"reason": "CrashLoopBackOff"}},
        "lastState": {"terminated": {"exitCode": 1, "reason": "Error"}},
    }
    return _report(cluster, pod, ready=False, status=status)


def finish_terminating(cluster: Cluster, namespace: str | None = None) -> None:
    """Remove the Pods that wait for a kubelet to confirm their deletion."""
    for pod in cluster.items("Pod", namespace):
        if "deletionTimestamp" in pod["metadata"]:
            cluster.delete("Pod", name_of(pod), namespace_of(pod), force=True)


def _report(cluster: Cluster, pod: Json, *, ready: bool, status: Json) -> Json:
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    conditions = {"PodScheduled": True, "Initialized": True, "ContainersReady": ready, "Ready": ready}
    report = {
        "phase": "Running",
        "conditions": [
            {"type": name, "status": str(holds), "lastTransitionTime": now} for name, holds in conditions.items()
        ],
        "containerStatuses": [
            {"name": container["name"], "image": container["image"], "imageID": "", "ready": ready, **status}
            for container in pod["spec"]["containers"]
        ],
    }
    return cluster.patch("Pod", name_of(pod), {"status": report}, namespace_of(pod), subresource="status")
