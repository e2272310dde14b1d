"""JSON that somebody else wrote."""

from typing import Any

import orjson


def json_object(content: bytes) -> dict[str, Any] | None:
    try:
        document = orjson.loads(content)  # It bounds the depth.
    except orjson.JSONDecodeError:
        return None
    return document if isinstance(document, dict) else None


def object_at(document: object, key: str) -> dict[str, Any]:
    value = document.get(key) if isinstance(document, dict) else None
    return value if isinstance(value, dict) else {}


def text_at(document: object, key: str) -> str:
    value = document.get(key) if isinstance(document, dict) else None
    return value if isinstance(value, str) else ""
