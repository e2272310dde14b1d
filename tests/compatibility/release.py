"""What the release left behind. README.md says how it was recorded."""

import json
from pathlib import Path

RELEASE = Path(__file__).parent / "0.1.0"


def recorded(name):
    return json.loads((RELEASE / name).read_text())


def cut_to(released, today):
    """`today`, less the keys that were added since, so that it equals `released` unless something was lost."""
    if isinstance(released, dict) and isinstance(today, dict):
        return {key: cut_to(released[key], value) for key, value in today.items() if key in released}
    if isinstance(released, list) and isinstance(today, list) and len(released) == len(today):
        return list(map(cut_to, released, today))
    return today


def fields(value):
    """The names and types in a JSON object, without the values."""
    return {key: fields(part) if isinstance(part, dict) else type(part) for key, part in value.items()}
