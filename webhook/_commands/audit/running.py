"""What runs in a cluster, read a page at a time."""

from collections.abc import Iterator

from webhook._cluster.api import Api
from webhook._commands.batch import Progress
from webhook._model import kinds
from webhook._model.objects import Json, annotations_of, condition, controller_of, dig, namespace_of


def top_level_workloads(api: Api, namespace: str, progress: Progress) -> list[Json]:
    """Those under no other workload, less what has finished. An operator's like Pods count once."""
    found: dict[object, Json] = {}
    for kind in kinds.WORKLOADS:
        for obj in active(api, kind, namespace, progress):
            owner = controller_of(obj)
            if owner and kinds.kind_of(owner.get("apiVersion"), owner.get("kind")) in kinds.WORKLOADS:
                continue
            if owner and kind is kinds.REPLICA_SET and dig(obj, "spec", "replicas") == 0:
                continue  # An earlier revision, kept by a controller such as Argo Rollouts.
            found.setdefault(
                (owner["uid"], *likeness(obj)) if owner and kind is kinds.POD else obj["metadata"]["uid"], obj
            )
    return sorted(found.values(), key=namespace_of)


def active(api: Api, kind: kinds.Kind, namespace: str, progress: Progress) -> Iterator[Json]:
    """Less what has finished or is on its way out, and less mirror Pods."""
    seen = 0
    for page in api.pages(kind, namespace, timeout=60):
        seen += len(page["items"])
        progress(f"Reading {kind.plural}", seen, None if page["metadata"].get("continue") else seen)
        for obj in page["items"]:
            for entry in obj["metadata"].get("managedFields") or ():
                entry.pop("fieldsV1", None)  # Half of an object's size.
            if not _is_over(obj):
                yield obj


def likeness(pod: Json) -> tuple[str, ...]:
    """Equal for two Pods of one owner that would fare alike: the same images, and no volume of their own."""
    spec = pod["spec"]
    images = (container.get("image") for container in spec["containers"])
    claims = (dig(volume, "persistentVolumeClaim", "claimName") for volume in spec.get("volumes") or ())
    return (*images, *filter(None, claims))


def _is_over(obj: Json) -> bool:
    return bool(
        dig(obj, "metadata", "deletionTimestamp")
        or "kubernetes.io/config.mirror" in annotations_of(obj)
        or dig(obj, "status", "phase") in ("Succeeded", "Failed")
        or any(condition(obj, end).get("status") == "True" for end in ("Complete", "Failed"))
    )
