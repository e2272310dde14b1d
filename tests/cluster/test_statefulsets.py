"""A StatefulSet whose rollout waits for a Pod that will never be ready."""

import shlex

import pytest

from testbed.objects import image_of, workload
from testbed.pod_status import finish_terminating, mark_crash_looping, mark_ready

STRATEGIES = {
    "default": None,
    "no rollingUpdate block": {"type": "RollingUpdate"},
    "partition": {"type": "RollingUpdate", "rollingUpdate": {"partition": 1}},
}


def stuck_warnings(result):
    return [warning for warning in result.warnings if warning.startswith("stuck-statefulset")]


def pod(cluster, ordinal):
    return cluster.wait_for(lambda: cluster.find("Pod", f"web-{ordinal}"))


def wait_until_observed(cluster, **status):
    def is_observed():
        stored = cluster.get("StatefulSet", "web")
        return (status | {"observedGeneration": stored["metadata"]["generation"]}).items() <= stored["status"].items()

    cluster.wait_for(is_observed)


def start(cluster, image, **spec):
    cluster.apply(workload("StatefulSet", "web", image.name, replicas=3, spec=spec))
    for ordinal in range(3):
        mark_ready(cluster, pod(cluster, ordinal))
    wait_until_observed(cluster, readyReplicas=3)


def replacement(cluster, old):
    def find():
        finish_terminating(cluster)
        found = cluster.find("Pod", old["metadata"]["name"])
        return found if found and found["metadata"]["uid"] != old["metadata"]["uid"] else None

    return cluster.wait_for(find)


@pytest.fixture
def get_stuck(cluster, registry):
    def run(strategy):
        old, new = registry.push(), registry.push()
        start(cluster, old, updateStrategy=strategy)
        blocker = mark_crash_looping(cluster, pod(cluster, 0))
        wait_until_observed(cluster, readyReplicas=2)
        cluster.delete("Pod", "web-1", force=True)
        fix = cluster.kubectl("set", "image", "statefulset/web", f"app={new.name}")
        wait_until_observed(cluster)
        return old, new, blocker, fix

    return run


@pytest.mark.parametrize("variant", STRATEGIES)
def test_doing_what_the_warning_says_brings_the_pod_back_on_the_new_revision(cluster, get_stuck, variant):
    old, new, blocker, fix = get_stuck(STRATEGIES[variant])

    [warning] = stuck_warnings(cluster.kubectl("rollout", "restart", "statefulset/web"))

    assert stuck_warnings(fix) == [warning]
    assert warning.startswith(
        f"stuck-statefulset: Pod web-0 is not ready on an old revision ({old.name}) and holds the rollout; "
        "ordinal 1 cannot start. "
    )
    commands = [shlex.split(command) for command in warning.partition("Run: ")[2].split(" && ")]
    assert len(commands) == (1 if variant == "default" else 2)
    for _, *arguments in commands:
        cluster.kubectl(*arguments, *(["--wait=false"] if "delete" in arguments else []))
    assert image_of(replacement(cluster, blocker)) == new.pinned


def test_without_the_first_step_the_pod_does_return_on_the_old_revision(cluster, get_stuck):
    old, _, blocker, _ = get_stuck(STRATEGIES["no rollingUpdate block"])

    cluster.delete("Pod", "web-0", force=True)

    assert image_of(replacement(cluster, blocker)) == old.pinned


def test_a_rollout_that_is_merely_in_progress_gets_no_warning(cluster, registry):
    start(cluster, registry.push())
    last = pod(cluster, 2)

    results = [cluster.kubectl("set", "image", "statefulset/web", f"app={registry.push().name}")]
    cluster.wait_for(lambda: "deletionTimestamp" in pod(cluster, 2)["metadata"])
    results.append(cluster.kubectl("label", "statefulset/web", "while=terminating"))
    replacement(cluster, last)
    results.append(cluster.kubectl("label", "--overwrite", "statefulset/web", "while=starting"))
    results.append(cluster.kubectl("rollout", "restart", "statefulset/web"))

    assert [stuck_warnings(result) for result in results] == [[]] * 4


def test_going_back_to_the_unready_pods_own_revision_gets_no_warning(cluster, get_stuck):
    get_stuck(None)

    assert stuck_warnings(cluster.kubectl("rollout", "undo", "statefulset/web")) == []
