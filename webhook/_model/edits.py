"""A fix as data. Its wording is here too, so that every check prints an edit alike."""

from dataclasses import dataclass, field
from typing import Literal

from webhook._model.objects import Path, dotted
from webhook._model.wording import flow


@dataclass(frozen=True, slots=True)
class Edit:
    """`Add to` appends to a list or adds keys to a map; `Set in` also overwrites keys that the map has."""

    verb: Literal["Set", "Set in", "Add to", "Remove"]
    path: Path
    value: object = field(default=None, hash=False)

    def __str__(self) -> str:
        where = f"{self.verb} {dotted(self.path)}"
        return where if self.verb == "Remove" else f"{where}: {flow(self.value)}"


Step = Edit | str  # A sentence, where no edit of the workload would do.
Fix = Step | tuple[Step, ...]


def set_field(path: Path, value: object) -> Edit:
    return Edit("Set", path, value)


def remove_field(path: Path) -> Edit:
    return Edit("Remove", path)
