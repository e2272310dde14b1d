"""One view over every kind that has a pod template. A Pod is its own template."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from webhook._model.kinds import CRON_JOB, POD, Kind
from webhook._model.objects import Json, Path, controller_of, dig
from webhook._model.quantity import Amounts, InvalidQuantityError, parse_amounts
from webhook._model.shape import MalformedError, check_shape

_TEMPLATE_PATHS: dict[Kind, tuple[str, ...]] = {POD: (), CRON_JOB: ("spec", "jobTemplate", "spec", "template")}


@dataclass(slots=True)
class Container:
    raw: Json
    path: Path
    is_init: bool
    requests: Amounts
    limits: Amounts

    @property
    def name(self) -> str:
        return self.raw.get("name") or ""

    @property
    def exits_before_start(self) -> bool:
        """True of an init container, unless it is a sidecar."""
        return self.is_init and self.raw.get("restartPolicy") != "Always"


class ImageUse(NamedTuple):
    """One place that names an image: a container or an image volume."""

    key: str  # The container's name, or volume/NAME.
    path: Path
    text: str
    pull_policy: str | None
    container: Container | None


def template_path(kind: Kind) -> tuple[str, ...]:
    return _TEMPLATE_PATHS.get(kind, ("spec", "template"))


class Workload:
    """Raises MalformedError for an object that has no usable template. Never changes `raw`."""

    def __init__(self, kind: Kind, raw: Json, namespace: str = "") -> None:
        check_shape(raw, is_pod=kind is POD)
        self.kind = kind
        self.raw = raw
        self.metadata: Json = raw.get("metadata") or {}
        self.namespace: str = self.metadata.get("namespace") or namespace or "default"
        self.name: str = self.metadata.get("name") or self.metadata.get("generateName") or ""
        self.controller = controller_of(raw)

        self.template_path = template_path(kind)
        self.spec_path: Path = (*self.template_path, "spec")
        self.template: Json = dig(raw, *self.template_path)
        self.pod_spec: Json = dig(self.template, "spec")
        if not self.pod_spec or not self.pod_spec.get("containers"):
            raise MalformedError((*self.spec_path, "containers"), "is missing or empty")
        self.spec: Json = raw["spec"]
        self.replicas: int = 1 if self.spec.get("replicas") is None else self.spec["replicas"]
        self.service_account: str = (
            self.pod_spec.get("serviceAccountName") or self.pod_spec.get("serviceAccount") or "default"
        )
        self.pod_labels: dict[str, str] = dig(self.template, "metadata", "labels") or {}
        self.pod_annotations: dict[str, str] = dig(self.template, "metadata", "annotations") or {}
        self.tolerations: list[Json] = self.pod_spec.get("tolerations") or []
        self.volumes: list[Json] = self.pod_spec.get("volumes") or []
        self.containers = list(self._read_containers())  # Init containers first.
        self.images = list(self._read_images())
        self.pod_requests, self.pod_limits = _read_resources(self.pod_spec, self.spec_path)
        self.overhead = _read_amounts(self.pod_spec.get("overhead"), (*self.spec_path, "overhead"))

    def claims(self) -> Iterator[tuple[Path, str]]:
        """The existing claims that it names. A StatefulSet's claim templates override volumes of the same name."""
        if not self.volumes:
            return
        overridden = {dig(claim, "metadata", "name") for claim in self.spec.get("volumeClaimTemplates") or ()}
        for index, volume in enumerate(self.volumes):
            name = dig(volume, "persistentVolumeClaim", "claimName")
            if name and volume.get("name") not in overridden:
                yield (*self.spec_path, "volumes", index, "persistentVolumeClaim", "claimName"), name

    def mounted_volumes(self) -> Iterator[tuple[Path, Json]]:
        """The kubelet sets up only those volumes that some container uses."""
        if not self.volumes:
            return
        used = {
            mount.get("name")
            for container in self.containers
            for field in ("volumeMounts", "volumeDevices")
            for mount in container.raw.get(field) or ()
        }
        for index, volume in enumerate(self.volumes):
            if volume.get("name") in used:
                yield (*self.spec_path, "volumes", index), volume

    def _read_containers(self) -> Iterator[Container]:
        for group in ("initContainers", "containers"):
            for index, raw in enumerate(self.pod_spec.get(group) or ()):
                path = (*self.spec_path, group, index)
                yield Container(raw, path, group == "initContainers", *_read_resources(raw, path))

    def _read_images(self) -> Iterator[ImageUse]:
        for container in self.containers:
            if text := container.raw.get("image"):
                path = (*container.path, "image")
                yield ImageUse(container.name, path, text, container.raw.get("imagePullPolicy"), container)
        if self.volumes and any("image" in volume for volume in self.volumes):
            for path, volume in self.mounted_volumes():
                if text := dig(volume, "image", "reference"):
                    key, policy = f"volume/{volume.get('name')}", volume["image"].get("pullPolicy")
                    yield ImageUse(key, (*path, "image", "reference"), text, policy, None)


def _read_resources(holder: Json, path: Path) -> tuple[Amounts, Amounts]:
    resources = holder.get("resources")
    if not resources:
        return {}, {}
    return (
        _read_amounts(resources.get("requests"), (*path, "resources", "requests")),
        _read_amounts(resources.get("limits"), (*path, "resources", "limits")),
    )


def _read_amounts(quantities: Json | None, path: Path) -> Amounts:
    if not quantities:
        return {}
    try:
        amounts = parse_amounts(quantities)
    except InvalidQuantityError as error:
        raise MalformedError(path, f"is invalid: {error}") from None
    if min(amounts.values()) < 0:
        raise MalformedError(path, "must not be negative")
    return amounts
