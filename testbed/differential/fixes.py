"""Applies a fix as its reader would: from the printed text alone."""

import json
import re
from collections.abc import Iterable
from typing import Any

import yaml

from webhook._model.objects import Json

_EDIT = re.compile(r"(Add to|Set|Remove) (spec[^\s:]*)(?:: (.+))?")
_STEP = re.compile(r"\[(\d+)\]|\[([^\]]+)\]|(\w+)")


def is_edit(line: str) -> bool:
    return _EDIT.fullmatch(line) is not None


def apply_fix(workload: Json, lines: Iterable[str]) -> Json:
    """An edited copy. Lines of prose are passed over."""
    fixed: Json = json.loads(json.dumps(workload))
    for verb, path, text in (match.groups() for match in map(_EDIT.fullmatch, lines) if match):
        *parents, last = (int(index) if index else key or field for index, key, field in _STEP.findall(path))
        holder: Any = fixed
        for step in parents:
            holder = holder[step] if isinstance(step, int) else holder.setdefault(step, {})
        if verb == "Remove":
            holder.pop(last) if isinstance(last, int) else holder.pop(last, None)
        elif verb == "Set":
            holder[last] = yaml.safe_load(text)
        else:
            holder.setdefault(last, []).append(yaml.safe_load(text))
    return fixed
