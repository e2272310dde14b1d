"""`willrun check --diff`: a JSON Patch for a person to read."""

import sys
from collections.abc import Iterator

import jsonpatch
import yaml

from webhook._model.objects import Json, dotted


def describe_patch(obj: Json, patch: list[Json]) -> str:
    return "\n".join(_hunks(obj, patch))


def _hunks(obj: Json, patch: list[Json]) -> Iterator[str]:
    """A hunk for each changed field, with no lines around it: those could hold a secret from `env`."""
    for operation in patch:
        pointer = jsonpatch.JsonPointer(operation["path"])
        path = tuple(int(step) if step.isdigit() else step for step in pointer.parts if step != "-")
        yield f"@@ {dotted(path)} @@"
        if operation["op"] != "add":
            yield from _as_lines("-", pointer.resolve(obj))
        if operation["op"] != "remove":
            yield from _as_lines("+", [operation["value"]] if pointer.parts[-1] == "-" else operation["value"])
        obj = jsonpatch.apply_patch(obj, [operation])


def _as_lines(sign: str, value: object) -> Iterator[str]:
    text = value if isinstance(value, str) else yaml.safe_dump(value, sort_keys=False, width=sys.maxsize)
    return (f"{sign} {line}" for line in text.splitlines())
