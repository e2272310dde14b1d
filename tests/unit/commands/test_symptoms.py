"""States that the testbed's one node cannot produce, in the words of the components that do."""

from datetime import UTC, datetime, timedelta

import pytest

from testbed import objects
from webhook._commands.why.pod_symptoms import symptom_of


class Events:
    """Stands in for a Family."""

    def __init__(self, *events):
        regarding = {"kind": "Pod", "name": "web", "fieldPath": "spec.containers{app}"}
        self._events = [
            {"involvedObject": regarding, "type": "Normal" if reason == "Pulling" else "Warning"}
            | {"reason": reason, "message": message}
            for reason, message in events
        ]

    def events(self, _, *reasons):
        return [event for event in self._events if event["reason"] in reasons]

    def claims(self, _):
        return ()


def ago(**time):
    return (datetime.now(UTC) - timedelta(**time)).isoformat()


def pod(status, container=None, **fields):
    made = objects.workload("Pod", "web", "app:1", namespace="shop", container=container, **fields)
    made["spec"] = {"nodeName": "a", "restartPolicy": "Always"} | made["spec"]
    return made | {"status": status}


def running(*, ready, conditions=(), **container):
    status = {"name": "app", "ready": True, "restartCount": 0, "state": {"running": {"startedAt": ago(hours=1)}}}
    conditions = [{"type": "Ready", "status": str(ready)}, *conditions]
    return {"phase": "Running", "conditions": conditions, "containerStatuses": [status | container]}


def pending(reason, message=""):
    state = {"waiting": {"reason": reason, "message": message}}
    return {"phase": "Pending", "containerStatuses": [{"name": "app", "state": state}]}


def said(pod, *events):
    symptom = symptom_of(pod, Events(*events))
    return symptom and f"{symptom.finding.check}: {symptom.finding.message}"


@pytest.mark.parametrize(
    ("reasons", "expected"),
    [
        ("1 Too many pods, 2 node(s) had untolerated taint(s)", "no-room: The nodes that it can use are full."),
        ("3 node(s) were unschedulable", "no-room: No node takes it now"),
        ("3 node(s) had untolerated taint {node.kubernetes.io/unreachable: }", "no-room: No node takes it now"),
        ("3 node(s) had untolerated taint {dedicated: gpu}", "untolerated-taint: "),
        ("2 Insufficient cpu, 1 node(s) had volume node affinity conflict", "volume-zone-conflict: "),
        ("3 node(s) didn't match pod anti-affinity rules", "impossible-spread: "),
        ("3 node(s) were refused by a plugin of our own", "waiting: The scheduler finds no node"),
    ],
)
def test_the_filter_that_nodes_got_furthest_to_is_the_obstacle(reasons, expected):
    message = f"0/3 nodes are available: {reasons}. preemption: 0/3 nodes are available: 3 Insufficient memory."
    status = {"phase": "Pending", "conditions": [{"type": "PodScheduled", "status": "False", "message": message}]}
    assert said(pod(status, nodeName=None)).startswith(expected)


def test_a_container_that_is_ready_between_two_crashes_is_in_a_loop_until_it_holds_up():
    def after(seconds):
        last = {"terminated": {"reason": "OOMKilled", "exitCode": 137, "startedAt": ago(seconds=seconds + 60)}}
        state = {"running": {"startedAt": ago(seconds=seconds)}}
        return said(pod(running(ready=True, restartCount=5, state=state, lastState=last)))

    assert after(5) == "crash-loop: Container app is killed for lack of memory, and has no limit of its own."
    assert after(300) is None


def test_a_programs_own_last_words_are_not_repeated():
    last = {"terminated": {"reason": "Error", "exitCode": 1, "message": "password hunter2 was refused"}}
    crashed = running(ready=False, restartCount=3, state={"waiting": {"reason": "CrashLoopBackOff"}}, lastState=last)
    symptom = symptom_of(pod(crashed), Events())
    assert "hunter2" not in repr(symptom)
    assert symptom.finding.advice.endswith("kubectl -n shop logs web -c app")


def test_an_unready_pod_with_ready_containers_has_a_shut_gate_or_a_silent_node():
    gated = pod(running(ready=False), readinessGates=[{"conditionType": "example.test/registered"}])
    assert "its readiness gate example.test/registered is not" in said(gated)
    assert "node a has probably stopped reporting" in said(pod(running(ready=False)))


def test_a_probe_that_has_not_had_its_turn_is_only_waited_for():
    young = running(ready=False, state={"running": {"startedAt": ago(seconds=30)}})
    young["containerStatuses"][0]["ready"] = False
    probed = pod(young, {"readinessProbe": {"tcpSocket": {"port": 80}, "initialDelaySeconds": 60}})
    assert said(probed).startswith("waiting: ")
    assert said(probed, ("Unhealthy", "Readiness probe failed: refused")).endswith("readiness probe on port 80.")


def test_the_latest_step_of_the_set_up_counts():
    creating = pod(pending("ContainerCreating"))
    attach = ("FailedAttachVolume", 'Multi-Attach error for volume "pv" Volume is already used by pod(s) old')
    timeout = ("FailedMount", "Unable to attach or mount volumes: timed out waiting for the condition")
    assert said(creating, attach, timeout) == "waiting: Its disk is still attached to another node."
    assert said(creating, attach, ("Pulling", 'Pulling image "app:1"')) == "waiting: Its image is being pulled."


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        ("pull access denied, repository does not exist or may require authorization", "image-unauthorized"),
        ("unexpected status from HEAD request: 401 Unauthorized", "image-unauthorized"),
        ("reading manifest 1 in app: manifest unknown", "image-not-found"),
        ("dial tcp: lookup registry.example: no such host", "waiting"),
    ],
)
def test_a_back_off_is_put_down_to_the_pull_that_failed(error, expected):
    backing_off = pod(pending("ImagePullBackOff", 'Back-off pulling image "app:1"'))
    assert said(backing_off, ("Failed", f'Failed to pull image "app:1": {error}')).startswith(f"{expected}: ")


@pytest.mark.parametrize(
    ("reason", "check"), [("Evicted", "no-room"), ("OutOfcpu", "no-room"), ("SysctlForbidden", "kubelet-refuses")]
)
def test_a_pod_that_the_kubelet_turned_out(reason, check):
    assert said(pod({"phase": "Failed", "reason": reason})).startswith(f"{check}: ")
