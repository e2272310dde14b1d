import pytest

from testbed.objects import workload
from webhook._cluster.api import ApiError

COUNTER = "willrun_enforced_findings_total"


def test_enforcement_follows_a_namespaces_labels_and_the_counter_says_what_it_would_do(
    cluster, new_namespace, policy, willrun, image
):
    policy(mode="warn", overrides=[{"namespaceLabels": {"tier": "prod"}, "mode": "enforce"}])
    broken = workload("Deployment", "web", image.name, nodeSelector={"pool": "gpu"})
    production = cluster.in_namespace(new_namespace(labels={"tier": "prod"}))

    assert any(line.startswith("untolerated-taint: would be denied") for line in cluster.dry_run(broken)[1])
    with pytest.raises(ApiError, match=r'willrun.dev/allow: "untolerated-taint"'):
        production.create(broken)
    broken["metadata"]["annotations"] = {"willrun.dev/allow": "untolerated-taint"}
    stored, warnings = production.dry_run(broken)

    assert any(line.startswith("untolerated-taint: nodeSelector") for line in warnings)
    assert stored["spec"]["template"]["spec"]["containers"][0]["image"] == image.pinned
    counts = [
        willrun.metric(COUNTER, namespace=client.namespace, check="untolerated-taint", enforced=action)
        for client in (cluster, production)
        for action in ("deny", "warn")
    ]
    assert counts == [1, 0, 1, 1]
