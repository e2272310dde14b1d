"""From documents to Kubernetes objects."""

import pathlib
from collections.abc import Iterator

from webhook._files.documents import Document, parse_documents
from webhook._files.file_error import FileError
from webhook._files.text import files_under, read_file
from webhook._model.objects import Json, dotted

NOT_AN_OBJECT = "this is not a Kubernetes object: it has no apiVersion and kind"


def read_objects(path: pathlib.Path) -> Iterator[Json]:
    """The objects of a file or folder, Lists flattened. In a folder, other YAML and JSON is passed over."""
    for file in files_under(path):
        content = read_file(file)
        if file == path and not content:
            raise FileError(str(file), None, "it is empty; did the command that wrote it fail?")
        for document in parse_documents(content, str(file)):
            if is_kubernetes(document.value):
                yield from (found.value for found in objects_in(document))
            elif file == path:
                raise FileError(str(file), document.line(), NOT_AN_OBJECT)


def is_kubernetes(value: object) -> bool:
    """Is this meant as an object, or an array of them? Chart.yaml, values.yaml and JSON patches are not."""
    if isinstance(value, list):
        return any(isinstance(item, dict) and is_kubernetes(item) for item in value)
    if not isinstance(value, dict):
        return False
    keys = {key.strip().lower() for key in value}
    return len(keys & {"apiversion", "kind", "metadata", "spec"}) > 1


def objects_in(document: Document) -> Iterator[Document]:
    value = document.value
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from objects_in(document.part((index,), item))
        return
    if not isinstance(value, dict):
        raise document.error((), NOT_AN_OBJECT)
    for key in ("apiVersion", "kind"):
        if not value.get(key) or not isinstance(value[key], str):
            state = "missing" if key not in value else "not text" if value[key] else "empty"
            raise document.error((key,), f"{key} is {state}")
    if value["kind"].endswith("List") and "items" in value:
        yield from _items(document)
        return
    _check_metadata(document)
    yield document


def _items(document: Document) -> Iterator[Document]:
    items = document.value["items"] or []
    if not isinstance(items, list):
        raise document.error(("items",), "items must be a list")
    # The API server leaves these out of the items of a typed list, such as NodeList.
    kind = document.value["kind"].removesuffix("List")
    identity = {"apiVersion": document.value["apiVersion"], "kind": kind} if kind else {}
    for index, item in enumerate(items):
        complete = identity | item if identity and isinstance(item, dict) else item
        yield from objects_in(document.part(("items", index), complete))


def _check_metadata(document: Document) -> None:
    metadata = document.value.get("metadata", {})
    if not isinstance(metadata, dict):
        raise document.error(("metadata",), "metadata has no fields under it; check the indentation")
    for key, expected, wanted in (
        ("name", str, "text; put it in quotes"),
        ("namespace", str, "text; put it in quotes"),
        ("labels", dict, "a mapping"),
        ("annotations", dict, "a mapping"),
    ):
        if metadata.get(key) is not None and not isinstance(metadata[key], expected):
            raise document.error(("metadata", key), f"metadata.{key} must be {wanted}")
    for key, value in (metadata.get("labels") or {}).items():
        # Read as text, 1.10 would become 1.1 and match nothing. kubectl refuses it too.
        if value is not None and not isinstance(value, str):
            path = ("metadata", "labels", key)
            raise document.error(path, f"{dotted(path)} must be text; put it in quotes")
