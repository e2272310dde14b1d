"""The Pod that willrun rehearses, against the one that the real controller sends, as another webhook sees both."""

import json
import random
import re

import pytest

from testbed.mutator import mutator
from testbed.objects import ZONE, template, workload
from webhook._cluster.api import ApiError
from webhook._facts.controller_pods import _revision_hash
from webhook._model.kinds import STATEFUL_SET
from webhook._model.workload import Workload

KINDS = ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController", "Job", "CronJob")
REHEARSAL = "willrun.dev/rehearsal"
EACH = 6
CLAIM = {"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}}
IN_ZONE = {"nodeSelectorTerms": [{"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["zone-a"]}]}]}
POD_FIELDS = {
    "hostNetwork": True,
    "hostname": "own",
    "subdomain": "own",
    "tolerations": [
        {"key": "node.kubernetes.io/not-ready", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 9}
    ],
    "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": IN_ZONE}},
    "volumes": [{"name": "cache", "emptyDir": {}}, {"name": "data", "emptyDir": {}}],
    "initContainers": [{"name": "init", "image": "app:1", "imagePullPolicy": "Never"}],
    "template_annotations": {"note": "a <b> & \u00e9"},
}
JOB_FIELDS = {"completionMode": "Indexed", "backoffLimit": 0}
SPEC_FIELDS = {
    "StatefulSet": {
        "ordinals": {"start": 7},
        "serviceName": "",
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, **CLAIM}],
    },
    "Job": JOB_FIELDS,
}


def some_of(fields, rng):
    return {name: value for name, value in fields.items() if rng.random() < 0.5}


def generate(kind, number, rng):
    name = f"w{number}".ljust(rng.choice([3, 30, 52 if kind in ("StatefulSet", "CronJob") else 60]), "x")
    base = "ReplicaSet" if kind == "ReplicationController" else kind
    spec = some_of(SPEC_FIELDS.get(kind, {}), rng)
    container = {"imagePullPolicy": "Never", "env": [{"name": "CASE", "value": name}]}
    made = workload(
        base, name, "app:1", container=container, spec=spec, nodeSelector={ZONE: "zone-a"}, **some_of(POD_FIELDS, rng)
    )
    if kind == "ReplicationController":
        made |= {"apiVersion": "v1", "kind": kind}
        made["spec"]["selector"] = {"app": name}
    if kind == "CronJob":
        made["spec"]["jobTemplate"]["spec"] |= some_of(JOB_FIELDS, rng)
    if (job := made["spec"].get("jobTemplate", made)["spec"]).get("completionMode"):
        job["completions"] = 1
    return made


def visible(pod):
    """Less what differs between any two Pods: hashes, UIDs, times and random names."""
    metadata = {
        key: value for key, value in pod["metadata"].items() if key not in ("managedFields", "creationTimestamp")
    }
    metadata["annotations"] = {key: value for key, value in metadata.get("annotations", {}).items() if key != REHEARSAL}
    metadata["ownerReferences"][0].pop("blockOwnerDeletion", None)
    text = json.dumps({"metadata": metadata, "spec": pod["spec"]})
    for key in ("pod-template-hash", "controller-revision-hash"):
        if value := metadata["labels"].get(key):
            text = text.replace(value.rpartition("-")[2], "HASH")
    text = re.sub(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "UID", text)
    return json.loads(re.sub(r"kube-api-access-\w+", "TOKEN", text))


@pytest.mark.parametrize("kind", KINDS)
def test_our_pod_equals_the_controllers(cluster, kind):
    rng, ours, theirs = random.Random(kind), {}, {}

    def record(pod):
        case = pod["spec"]["containers"][0]["env"][0]["value"]
        (ours if REHEARSAL in pod["metadata"].get("annotations", {}) else theirs).setdefault(case, pod)

    with mutator(cluster, record, ["pods"], ["CREATE"]):
        for number in range(EACH):
            name = cluster.create(generate(kind, number, rng))["metadata"]["name"]
            if kind == "CronJob":  # As its controller would at that minute, which a test cannot wait for.
                cluster.kubectl("create", "job", f"{name}-30000000", f"--from=cronjob/{name}")
        cluster.wait_for(lambda: len(theirs) == EACH)

    assert {case: visible(pod) for case, pod in ours.items()} == {case: visible(pod) for case, pod in theirs.items()}
    if kind == "StatefulSet":
        for case, pod in theirs.items():
            stored = Workload(STATEFUL_SET, cluster.get(kind, case))
            assert pod["metadata"]["labels"]["controller-revision-hash"] == f"{case}-{_revision_hash(stored.template)}"


def test_a_statefulset_is_denied_for_its_name_only_if_it_gets_no_pod(cluster, without_willrun):
    """A short hash, which one template in 400 has, leaves room for 55 characters."""
    name = "n" * 55
    with without_willrun():
        stored = cluster.dry_run(workload("StatefulSet", name, "app:1", container={"imagePullPolicy": "Never"}))[0]

    def variant(number):
        template(stored)["metadata"]["annotations"] = {"try": str(number)}
        return stored

    def fits(number):
        return len(_revision_hash(Workload(STATEFUL_SET, variant(number)).template)) <= 7

    with pytest.raises(ApiError, match="pod-refused"):
        cluster.create(variant(next(number for number in range(100) if not fits(number))))
    cluster.create(variant(next(filter(fits, range(100_000)))))
    assert cluster.wait_for(lambda: cluster.items("Pod"), timeout=20)
