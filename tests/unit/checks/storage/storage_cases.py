"""Workloads with claims, and stored forms of what `testbed.storage_objects` builds."""

from testbed.objects import ZONE, node, workload
from testbed.storage_objects import claim, claim_spec, volume

NODES = [node(name, labels={ZONE: name[0]}) for name in ("a1", "a2", "b1")]


def using(*claims, kind="Deployment", zone="", **fields):
    """A claim is a name, or the spec of an ephemeral volume."""
    volumes = [
        {"name": f"v{number}"}
        | (
            {"persistentVolumeClaim": {"claimName": one}}
            if isinstance(one, str)
            else {"ephemeral": {"volumeClaimTemplate": {"spec": one}}}
        )
        for number, one in enumerate(claims)
    ]
    mounts = [{"name": one["name"], "mountPath": f"/{one['name']}"} for one in volumes]
    if kind == "Deployment":
        fields.setdefault("spec", {"strategy": {"type": "Recreate"}})
    if zone:
        fields["nodeSelector"] = {ZONE: zone}
    fields["container"] = {"imagePullPolicy": "Never", "volumeMounts": mounts, **fields.get("container", {})}
    return workload(kind, "web", "app:1", volumes=volumes, **fields)


def stateful(*claims, replicas=1, start=0, zone="", **spec):
    templates = [{"metadata": {"name": "data"}, "spec": claim_spec(**spec)}]
    fields = {"volumeClaimTemplates": templates, "ordinals": {"start": start}}
    return using(*claims, kind="StatefulSet", replicas=replicas, zone=zone, spec=fields)


def stored(obj, phase="Pending", **metadata):
    return obj | {"metadata": obj["metadata"] | {"uid": "now", **metadata}, "status": {"phase": phase}}


def reserved(name="data", **more):
    return {"namespace": "default", "name": name, **more}


def bound(name, zone="", modes=("ReadWriteOnce",), **spec):
    return [
        stored(claim(name, modes=modes, volumeName=f"pv-{name}"), "Bound"),
        volume(f"pv-{name}", modes=modes, zone=zone, claimRef=reserved(name, uid="now"), **spec),
    ]


def said(result):
    assert result.judgement.unchecked == []
    return [f"{one.action} {one.finding.check}: {one.finding.message}" for one in result.judgement.verdicts]
