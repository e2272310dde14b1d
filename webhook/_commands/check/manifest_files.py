"""Reading what `willrun check` was given. An error costs only the file, or the object, that it is in."""

import pathlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from webhook._commands.check.manifest_shapes import check_manifest
from webhook._files.documents import Document, parse_documents
from webhook._files.file_error import FileError
from webhook._files.object_files import NOT_AN_OBJECT, is_kubernetes, objects_in
from webhook._files.text import STDIN, files_under, read_input


@dataclass(slots=True)
class Manifests:
    objects: list[Document] = field(default_factory=list)
    errors: list[FileError] = field(default_factory=list)
    foreign: list[str] = field(default_factory=list)  # Files with YAML or JSON of another sort, such as values.yaml.


def read_manifests(paths: Iterable[pathlib.Path]) -> Manifests:
    manifests = Manifests()
    for file in _once_each(file for path in paths for file in files_under(path)):
        try:
            _read(file, manifests)
        except FileError as error:
            manifests.errors.append(error)
    return manifests


def _once_each(files: Iterable[pathlib.Path]) -> Iterator[pathlib.Path]:
    yield from {file.absolute(): file for file in files}.values()


def _read(file: pathlib.Path, manifests: Manifests) -> None:
    source, content = read_input(file)
    if source == STDIN and not content.strip():
        # Or a pipeline would turn green just when its templates fail to render.
        raise FileError(source, None, "it is empty, so there is no workload to check; did the command before fail?")
    for document in parse_documents(content, source):
        if is_kubernetes(document.value):
            try:
                for found in objects_in(document):
                    _add(found, manifests)
            except FileError as error:
                manifests.errors.append(error)
        elif not isinstance(document.value, dict | list):
            manifests.errors.append(document.error((), NOT_AN_OBJECT))
        elif source not in manifests.foreign[-1:]:
            manifests.foreign.append(source)


def _add(document: Document, manifests: Manifests) -> None:
    try:
        check_manifest(document)
    except FileError as error:
        manifests.errors.append(error)
    else:
        manifests.objects.append(document)
