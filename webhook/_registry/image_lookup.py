"""Answers one query, from the mirrors and the registry, with each credential in turn."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import TypeVar

from webhook._model.image_facts import Build, Content, Image, ImageQuery, Platform
from webhook._model.knowledge import Cause, Unknown
from webhook._registry.client import Client
from webhook._registry.concurrency.per_host_pool import result_by
from webhook._registry.errors import NoAnswerError, bad_response
from webhook._registry.hosts import Location
from webhook._registry.manifests import MAX_DESCRIPTORS, Index, Manifest
from webhook._registry.repository import Repository

T = TypeVar("T")

MAX_NESTED_INDEXES = 8


class Lookup:
    def __init__(self, client: Client, query: ImageQuery, deadline: float) -> None:
        self._client = client
        self._query = query
        self._host = query.name.host
        self._deadline = deadline
        self._served_last: Repository | None = None
        self._nested_indexes = 0

    def image(self) -> Image | None:
        digest = self._find(Repository.resolve, self._query.name.target)
        if digest is None:
            return None
        manifest = self._find(Repository.manifest, digest)
        if manifest is None:
            raise bad_response(self._host, "a digest that it does not serve")
        if isinstance(manifest, Index):
            builds = tuple(dict.fromkeys(self._flatten(manifest, None)))
            if len(builds) > MAX_DESCRIPTORS:
                raise bad_response(self._host, f"more than {MAX_DESCRIPTORS} manifests")
            return Image(digest, builds)
        if not manifest.is_image:
            return Image(digest, ())
        config = self._find(Repository.config, manifest.config)
        return Image(digest, (Build(digest, config.platform if config else None),))

    def content(self, build: Build) -> Content:
        # Cached content says nothing of whether the registry still has it, so each part is asked for again.
        manifest = self._find(Repository.resolve, build.digest) and self._find(Repository.manifest, build.digest)
        if not manifest:
            return Content(None, (build.digest,))
        if not isinstance(manifest, Manifest):
            raise bad_response(self._host, "an index in place of a manifest")
        missing = self._missing((manifest.config, *manifest.layers))
        if manifest.config in missing:
            return Content(None, missing)
        if not manifest.is_image:
            return Content("", missing)
        config = self._find(Repository.config, manifest.config)
        return replace(config.content, missing=missing) if config else Content(None, (manifest.config, *missing))

    def _flatten(self, index: Index, inherited: Platform | None) -> Iterator[Build]:
        for child in index.children:
            platform = child.platform or inherited
            nested = self._nested(child.digest) if child.is_index else None
            if isinstance(nested, Index):
                yield from self._flatten(nested, platform)
            else:
                yield Build(child.digest, platform)

    def _nested(self, digest: str) -> Index | Manifest | None:
        self._nested_indexes += 1
        if self._nested_indexes > MAX_NESTED_INDEXES:
            raise bad_response(self._host, f"more than {MAX_NESTED_INDEXES} nested indexes")
        return self._find(Repository.manifest, digest)

    def _missing(self, blobs: tuple[str, ...]) -> tuple[str, ...]:
        pool = self._client.threads.layers
        checks = {blob: pool.submit(self._host, partial(self._find, Repository.has_blob, blob)) for blob in blobs}
        missing, failure = [], None
        for blob, check in checks.items():
            try:
                if not result_by(self._deadline, check, self._host):
                    missing.append(blob)
            except NoAnswerError as error:
                failure = failure or error
        if failure and not missing:  # One lost blob is proof enough, whatever became of the others.
            raise failure
        return tuple(missing)

    def _find(self, fetch: Callable[[Repository, str, float], T | None], reference: str) -> T | None:
        """The first thing found. None only if every location said 404 to every credential."""
        failures: list[tuple[Location, Unknown]] = []
        down: set[Location] = set()  # Where another credential would fare no better.
        for at, repository in self._candidates():
            if isinstance(repository, Unknown):
                failures.append((at, repository))
            elif at not in down:
                try:
                    if found := fetch(repository, reference, self._deadline_at(at)):
                        self._served_last = repository
                        return found
                except NoAnswerError as error:
                    failures.append((at, error.unknown))
                    if error.unknown.cause in (Cause.TIMEOUT, Cause.UNREACHABLE):
                        down.add(at)
        if not failures:
            return None
        _, failure = min(failures, key=_telling_first)
        raise NoAnswerError(failure.cause, failure.detail, type(failure))

    def _candidates(self) -> Iterator[tuple[Location, Repository | Unknown]]:
        if favourite := self._served_last:
            yield favourite.session.at, favourite
        for at in self._client.hosts.locations(self._query.name):
            for repository in self._client.repositories(self._query, at, self._deadline_at(at)):
                if repository != favourite:
                    yield at, repository

    def _deadline_at(self, at: Location) -> float:
        """A mirror gets half of the time left, so that one that hangs leaves some for the registry."""
        return (time.monotonic() + self._deadline) / 2 if at.mirror_of else self._deadline


def _telling_first(failure: tuple[Location, Unknown]) -> tuple[bool, bool]:
    """The registry before its mirrors, and a refusal only if no credential was left untested."""
    at, unknown = failure
    return at.mirror_of is not None, unknown.cause is Cause.UNAUTHORIZED
