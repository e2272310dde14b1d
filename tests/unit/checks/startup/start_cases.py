"""Short ways to write the Pods and nodes of these tests."""

from testbed.objects import node, workload
from tests.unit.mutations.catalogue import HOST

IMAGE = f"{HOST}/app:1"
OURS = ("no-command", "kubelet-refuses", "bad-mount")
OS = "kubernetes.io/os"


def web(kind="Deployment", name="web", image=IMAGE, **fields):
    return workload(kind, name, image, **fields)


def host(name="a", kubelet="v1.34.3", runtime="containerd://2.1.0", status=None, **fields):
    made = node(name, **fields)
    made["status"] |= status or {}
    made["status"]["nodeInfo"] |= {"kubeletVersion": kubelet, "containerRuntimeVersion": runtime}
    return made


def thing(kind, name, api_version="v1", namespace="default", **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": namespace}, **fields}


def own(**fields):
    return {"container": fields}


def security(**fields):
    return {"securityContext": fields}


def mounted(**source):
    return {"volumes": [{"name": "data", **source}], **own(volumeMounts=[{"name": "data", "mountPath": "/data"}])}


def lines(result):
    """Each verdict of the start-up checks, as "action: message => fix", with the template's own path left out."""
    return [
        f"{verdict.action}: {verdict.finding.message} => {verdict.finding.advice}".replace(
            "spec.template.spec.", ""
        ).replace("\n", "; ")
        for verdict in result.judgement.verdicts
        if verdict.finding.check in OURS
    ]


def actions(said):
    return [line.partition(":")[0] for line in said]
