"""The storage checks through the real API server and willrun's own account."""

from testbed.objects import ZONE, pod_spec, workload
from testbed.storage_objects import claim_spec, storage_class


def test_topologies_deny_a_new_workload_and_not_the_update_of_a_stored_one(cluster, namespace, image):
    def stateful_set(name):
        templates = [{"metadata": {"name": "data"}, "spec": claim_spec(storageClassName=namespace)}]
        spec = {"volumeClaimTemplates": templates}
        return workload("StatefulSet", name, image.name, spec=spec, nodeSelector={ZONE: "zone-a"})

    stored = stateful_set("stored")
    cluster.apply(stored)
    cluster.create(storage_class(namespace, zones=["zone-b"]))
    try:
        refusal = cluster.wait_for(
            lambda: (tried := cluster.apply(stateful_set("new"), "--dry-run=server", check=False)).code and tried.stderr
        )
        pod_spec(stored)["containers"][0]["env"] = [{"name": "A", "value": "b"}]
        warnings = cluster.apply(stored).warnings
    finally:
        cluster.delete("StorageClass", namespace)

    fact = f"the allowedTopologies of StorageClass {namespace} ({ZONE}=zone-b) contradicts nodeSelector {ZONE}=zone-a."
    assert f"unbindable-claim: For claim template data, {fact}" in refusal
    assert any(warning.startswith("unbindable-claim") and fact in warning for warning in warnings)
