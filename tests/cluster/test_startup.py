"""The start-up checks behind the real API server. What the kubelet does is in tests/e2e."""

from testbed.objects import pod_spec, workload


def test_a_stored_workload_is_denied_only_for_a_fault_that_its_update_adds(cluster, registry, without_willrun):
    stored = workload(
        "Deployment",
        "web",
        registry.push(config={}).name,  # With no ENTRYPOINT or CMD.
        securityContext={"runAsNonRoot": True, "runAsUser": 0},
        volumes=[{"name": "logs", "emptyDir": {}}],
        container={"volumeMounts": [{"name": "logs", "mountPath": "/logs", "subPathExpr": "$(POD_NAME)"}]},
    )
    checks = ["no-command", "kubelet-refuses", "bad-mount"]
    denial = cluster.apply(stored, check=False).stderr
    assert [check for check in checks if f"\n  {check}: " in denial] == checks
    with without_willrun():
        cluster.apply(stored)

    container = pod_spec(stored)["containers"][0]
    container["image"] = registry.push(config={}).name
    warned = [warning.partition(":")[0] for warning in cluster.apply(stored).warnings]
    assert [check for check in warned if check in checks] == checks

    container["resources"] = {"limits": {"memory": "128m"}}
    denial = cluster.apply(stored, check=False).stderr.partition("can never start")[2]
    assert "a memory limit of 128m" in denial
    assert "runAsNonRoot" not in denial
