"""Images as a registry stores them: a few bytes each, unless given a real layer."""

import gzip
import hashlib
import io
import json
import tarfile
import uuid
from dataclasses import dataclass

from webhook._model.objects import Json


@dataclass(frozen=True)
class MediaTypes:
    index: str
    manifest: str
    config: str
    layer: str


OCI = MediaTypes(
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.oci.image.config.v1+json",
    "application/vnd.oci.image.layer.v1.tar+gzip",
)
DOCKER = MediaTypes(
    "application/vnd.docker.distribution.manifest.list.v2+json",
    "application/vnd.docker.distribution.manifest.v2+json",
    "application/vnd.docker.container.image.v1+json",
    "application/vnd.docker.image.rootfs.diff.tar.gzip",
)


@dataclass(frozen=True)
class Blob:
    media_type: str
    data: bytes

    @classmethod
    def of(cls, media_type: str, content: Json) -> "Blob":
        return cls(media_type, json.dumps(content).encode())

    @property
    def digest(self) -> str:
        return digest_of(self.data)

    @property
    def descriptor(self) -> Json:
        return {"mediaType": self.media_type, "digest": self.digest, "size": len(self.data)}


@dataclass(frozen=True)
class Build:
    """An image for one platform."""

    platform: Json
    manifest: Blob
    config: Blob
    layer: Blob


@dataclass(frozen=True)
class Image:
    """What was pushed. `top` is the index, or the lone manifest; `builds` is keyed by platform."""

    host: str
    repository: str
    tag: str
    top: Blob
    builds: dict[str, Build]

    @property
    def name(self) -> str:
        return f"{self.host}/{self.repository}:{self.tag}"

    @property
    def digest(self) -> str:
        return self.top.digest

    @property
    def pinned(self) -> str:
        return f"{self.name}@{self.digest}"


def digest_of(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def build(platform: str, os_version: str, config: Json, tarball: bytes | None, types: MediaTypes) -> Build:
    """`platform` is os/architecture[/variant]. Without a tarball, no two builds share a digest."""
    fields = dict(zip(("os", "architecture", "variant"), platform.split("/"), strict=False))
    if os_version:
        fields["os.version"] = os_version
    tarball = tarball or _unique_tarball()
    layer = Blob(types.layer, gzip.compress(tarball, compresslevel=1))
    rootfs = {"type": "layers", "diff_ids": [digest_of(tarball)]}
    settings = Blob.of(types.config, {**fields, "config": config, "rootfs": rootfs, "history": [{}]})
    manifest = _document(types.manifest, config=settings.descriptor, layers=[layer.descriptor])
    return Build(fields, manifest, settings, layer)


def index_of(builds: list[Build], types: MediaTypes) -> Blob:
    return _document(types.index, manifests=[one.manifest.descriptor | {"platform": one.platform} for one in builds])


def _document(media_type: str, **fields: object) -> Blob:
    return Blob.of(media_type, {"schemaVersion": 2, "mediaType": media_type, **fields})


def _unique_tarball() -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        archive.addfile(tarfile.TarInfo(uuid.uuid4().hex))
    return buffer.getvalue()
