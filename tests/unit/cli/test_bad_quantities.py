import json

import pytest

from testbed import objects
from tests.unit.cli.invoke import run

IMAGE = "127.0.0.1:1/app:1"
POD = "spec: {containers: [{name: a, image: a}], %s}"
CLAIM = "{metadata: {name: a}, spec: {resources: {requests: {storage: 10GB}}}}"
TEMPLATE = "template: {spec: {containers: [{name: a, image: a}]}}"


@pytest.mark.parametrize("place", ["input", "state"])
@pytest.mark.parametrize(
    ("api_version", "kind", "fields", "expected"),
    [
        ("v1", "LimitRange", "spec: {limits: [{type: Container, default: {memory: 512MB}}]}", "[0].default.memory is"),
        ("v1", "LimitRange", "spec: {limits: [{maxLimitRequestRatio: {cpu: 2x}}]}", "maxLimitRequestRatio.cpu is"),
        ("v1", "LimitRange", "spec: {limits: {type: Container}}", "spec.limits must be a list"),
        (
            "v1",
            "ResourceQuota",
            "spec: {hard: {memory: 10GB}}",
            "spec.hard.memory is invalid: '10GB' is not a quantity",
        ),
        ("v1", "ResourceQuota", "spec: {hard: {requests: {cpu: 1}}}", "spec.hard.requests must be a quantity"),
        ("v1", "ResourceQuota", "spec: {hard: {pods: -1}}", "spec.hard.pods must not be negative"),
        ("v1", "ResourceQuota", "spec: {hard: {pods: $PODS}}", "unrendered template or placeholder"),
        ("v1", "Node", "status: {capacity: {cpu: '1,5'}}", "status.capacity.cpu is invalid"),
        ("v1", "PersistentVolume", "spec: {capacity: {storage: 10 Gi}}", "spec.capacity.storage is invalid"),
        ("v1", "PersistentVolumeClaim", "spec: {resources: {requests: {storage: 1gi}}}", "requests.storage is invalid"),
        ("node.k8s.io/v1", "RuntimeClass", "overhead: {podFixed: {memory: 1MB}}", "podFixed.memory is invalid"),
        ("karpenter.sh/v1", "NodePool", "spec: {limits: {memory: 1TB}}", "spec.limits.memory is invalid"),
        ("v1", "Pod", POD % "volumes: [{name: a, emptyDir: {sizeLimit: 1GB}}]", "emptyDir.sizeLimit is invalid"),
        ("v1", "Pod", POD % f"volumes: [{{ephemeral: {{volumeClaimTemplate: {CLAIM}}}}}]", "storage is invalid"),
        ("apps/v1", "StatefulSet", f"spec: {{{TEMPLATE}, volumeClaimTemplates: [{CLAIM}]}}", "storage is invalid"),
    ],
)
def test_a_bad_quantity_has_a_file_and_a_line_and_the_rest_is_judged(write, place, api_version, kind, fields, expected):
    write("input/pod.yaml", objects.workload("Pod", "denied", "127.0.0.1:1/App"))
    write("state/node.yaml", objects.node("one"))
    write(f"{place}/bad.yaml", f"apiVersion: {api_version}\nkind: {kind}\nmetadata: {{name: bad}}\n{fields}\n")
    result = run("check", "input", "--offline", "--cluster-state", "state", "-o", "json")
    printed = json.loads(result.stdout)
    ((file, line, message),) = [error.values() for error in printed["errors"]]
    assert (file, line, result.exit_code) == (f"{place}/bad.yaml", 4, 2)
    assert expected in message
    assert [(finding["check"], finding["name"]) for finding in printed["findings"]] == [
        ("invalid-image-name", "denied")
    ]
