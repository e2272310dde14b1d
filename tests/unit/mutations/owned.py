"""What controllers make, for tests with no cluster."""

import copy

from testbed.objects import template


def stored(obj, uid="top"):
    return obj | {"metadata": obj["metadata"] | {"uid": uid, "namespace": "default"}}


def owned_by(owner, **metadata):
    reference = {key: owner[key] for key in ("apiVersion", "kind")} | {"controller": True}
    reference |= {key: owner["metadata"][key] for key in ("name", "uid")}
    return {"namespace": "default", "ownerReferences": [reference], **metadata}


def pod_of(owner, name="web-0", **metadata):
    made = copy.deepcopy(template(owner))
    made["metadata"] |= owned_by(owner, name=name, **metadata)
    return {"apiVersion": "v1", "kind": "Pod", **made}


def revision_of(owner, number):
    metadata = owned_by(owner, name=f"web-{number}", labels={"app": "web"})
    content = {"template": template(owner)}
    if owner["kind"] == "Deployment":
        metadata["annotations"] = {"deployment.kubernetes.io/revision": str(number)}
        return {"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": metadata, "spec": content}
    revision = {"revision": number, "data": {"spec": content}}
    return {"apiVersion": "apps/v1", "kind": "ControllerRevision", "metadata": metadata, **revision}


def hooks(**selectors):
    return {
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "MutatingWebhookConfiguration",
        "metadata": {"name": "willrun"},
        "webhooks": [{"name": "mutate.willrun.dev", **selectors}],
    }
