"""Indexes, manifests and image configurations, cut down to what willrun needs."""

import re
from dataclasses import dataclass
from typing import Any

from webhook._model.image_facts import Platform
from webhook._model.image_names import is_digest
from webhook._registry.documents import json_object, object_at, text_at

_INDEX_TYPES = ("application/vnd.oci.image.index.v1+json", "application/vnd.docker.distribution.manifest.list.v2+json")
_MANIFEST_TYPES = ("application/vnd.oci.image.manifest.v1+json", "application/vnd.docker.distribution.manifest.v2+json")
_CONFIG_TYPES = ("application/vnd.oci.image.config.v1+json", "application/vnd.docker.container.image.v1+json")
ACCEPT = ", ".join(_INDEX_TYPES + _MANIFEST_TYPES)

MAX_DESCRIPTORS = 512
_MAX_USER = 256
_PLATFORM_PART = re.compile(r"[\w.+-]{0,64}", re.ASCII)  # Platforms end up in messages.


class InvalidDocumentError(ValueError):
    """The message completes the sentence "The registry sent ..."."""


@dataclass(frozen=True, slots=True)
class Child:
    digest: str
    platform: Platform | None
    is_index: bool


@dataclass(frozen=True, slots=True)
class Index:
    children: tuple[Child, ...]


@dataclass(frozen=True, slots=True)
class Manifest:
    config: str
    layers: tuple[str, ...]  # Those that the registry itself must hold.
    is_image: bool  # Not a chart, a signature or another artifact.


@dataclass(frozen=True, slots=True)
class Config:
    platform: Platform | None
    user: str


def parse_manifest(content: bytes) -> Index | Manifest:
    document = json_object(content) or {}
    if document.get("schemaVersion") == 1:
        raise InvalidDocumentError("a schema 1 manifest, which willrun does not read")
    if "manifests" in document:
        return Index(tuple(_child(entry) for entry in _descriptors(document, "manifests") if _is_runnable(entry)))
    if "config" not in document:
        raise InvalidDocumentError("something other than a manifest")
    layers = dict.fromkeys(_digest(layer) for layer in _descriptors(document, "layers") if not _is_foreign(layer))
    config = document["config"]
    return Manifest(_digest(config), tuple(layers), text_at(config, "mediaType") in _CONFIG_TYPES)


def parse_config(content: bytes) -> Config:
    document = json_object(content)
    if document is None:
        raise InvalidDocumentError("an image configuration that is not a JSON object")
    return Config(_platform(document), text_at(object_at(document, "config"), "User")[:_MAX_USER])


def _descriptors(document: dict[str, Any], key: str) -> list[dict[str, Any]]:
    descriptors = document.get(key) or []
    if not isinstance(descriptors, list) or not all(isinstance(entry, dict) for entry in descriptors):
        raise InvalidDocumentError(f"a malformed list of {key}")
    if len(descriptors) > MAX_DESCRIPTORS:
        raise InvalidDocumentError(f"more than {MAX_DESCRIPTORS} {key}")
    return descriptors


def _digest(descriptor: object) -> str:
    digest = text_at(descriptor, "digest")
    if not is_digest(digest):
        raise InvalidDocumentError("a manifest with a malformed digest")
    return digest


def _child(entry: dict[str, Any]) -> Child:
    return Child(_digest(entry), _platform(entry.get("platform")), text_at(entry, "mediaType") in _INDEX_TYPES)


def _is_runnable(entry: dict[str, Any]) -> bool:
    return (
        text_at(entry.get("platform"), "os") != "unknown"
        and text_at(entry.get("annotations"), "vnd.docker.reference.type") != "attestation-manifest"
    )


def _is_foreign(layer: dict[str, Any]) -> bool:
    media_type = text_at(layer, "mediaType")
    return bool(layer.get("urls")) or ".foreign." in media_type or ".nondistributable." in media_type


def _platform(fields: object) -> Platform | None:
    parts = [text_at(fields, key) for key in ("os", "architecture", "variant", "os.version")]
    if {"", "unknown"} & set(parts[:2]) or not all(map(_PLATFORM_PART.fullmatch, parts)):
        return None
    return Platform(*parts)
