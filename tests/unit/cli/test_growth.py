"""`check` does the same work for each workload, however much else its namespace holds."""

import cProfile
import json

from testbed import objects
from testbed.crowd import Crowd, Size
from testbed.storage_objects import claim, storage_class
from tests.unit.cli.invoke import findings, run
from webhook._checks.references import hints


def steps_to_check(write, count):
    crowd = Crowd("shop", Size(workloads=count, history=0, pods=0, claims=count, secrets=count), "app:1")
    manifests = crowd.manifests()
    for number, deployment in enumerate(manifests[:count]):
        pod = objects.pod_spec(deployment)
        pod["nodeSelector"] = {"pool": "none"}
        pod["volumes"] = [
            objects.secrets_store_volume(f"absent-{number}"),
            {"name": "tmp", "ephemeral": {"volumeClaimTemplate": claim("tmp", storageClassName="absent")}},
        ]
        pod["containers"][0]["volumeMounts"] = [{"name": one["name"], "mountPath": "/v"} for one in pod["volumes"]]
        pod["containers"][0]["envFrom"].append({"secretRef": {"name": f"absent-{number}"}})
    classes = [
        objects.secret_provider_class(f"keys-{number}", "shop", secretObjects=[{"secretName": f"keys-{number}"}])
        for number in range(count)
    ]
    bare = [objects.workload("ReplicaSet", f"bare-{number}", "app:1", namespace="shop") for number in range(count)]
    state = [*objects.standard_nodes(), *crowd.surroundings(), storage_class("disks"), *classes, *bare]
    paths = write("manifests.json", json.dumps(manifests)), "--cluster-state", write("state.json", json.dumps(state))

    with cProfile.Profile() as profile:
        result = run("check", *paths, "--offline", "-o", "json")

    assert sum("did you mean settings-" in message for (message,) in findings(result, "message")) == count
    return sum(entry.callcount for entry in profile.getstats())


def test_each_further_workload_takes_as_many_function_calls_as_the_last(write, monkeypatch):
    # A hint's cost grows until the names outnumber its neighbours, so every size must be past that.
    monkeypatch.setattr(hints, "_NEIGHBOURS", 8)
    steps_to_check(write, 1)  # Imports.
    small, middle, large = (steps_to_check(write, count) for count in (20, 80, 140))

    assert large - middle < 1.01 * (middle - small)
