"""What a scan found, in the one shape that every format is written from."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from webhook._files.documents import Document
from webhook._files.file_error import FileError
from webhook._model.findings import Action, Verdict
from webhook._model.objects import Json, Path, dig, name_of, namespace_of
from webhook._model.wording import count


class CommandError(Exception):
    """A command cannot do its job. The message says why."""


@dataclass(frozen=True, slots=True)
class Subject:
    api_version: str
    kind: str
    namespace: str
    name: str
    uid: str = ""

    @classmethod
    def of(cls, obj: Json) -> "Subject":
        name = name_of(obj) or dig(obj, "metadata", "generateName") or ""
        return cls(obj["apiVersion"], obj["kind"], namespace_of(obj), name, dig(obj, "metadata", "uid") or "")

    def reference(self) -> dict[str, str]:
        """As an ObjectReference."""
        identity = {"apiVersion": self.api_version, "kind": self.kind, "namespace": self.namespace, "name": self.name}
        return identity | ({"uid": self.uid} if self.uid else {})

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}"


@dataclass(frozen=True, slots=True)
class Entry:
    """One object, and what became of it."""

    subject: Subject
    verdicts: tuple[Verdict, ...] = ()
    unchecked: tuple[str, ...] = ()  # What could not be settled, and why.
    changes: tuple[str, ...] = ()  # What the webhook would change, in words.
    diff: str = ""  # The same field by field, where one was asked for.
    document: Document | None = None  # Absent for what was read from a cluster.

    def place(self, path: Path = ()) -> tuple[str, int] | None:
        return (self.document.source, self.document.line(path)) if self.document else None


@dataclass(slots=True)
class Report:
    entries: list[Entry] = field(default_factory=list)
    errors: list[FileError] = field(default_factory=list)  # Input that could not be read.
    failures: list[str] = field(default_factory=list)  # Writes that did not succeed.
    notes: list[str] = field(default_factory=list)  # What was left out as a whole, and what was done.

    def verdicts(self) -> Iterator[tuple[Entry, Verdict]]:
        return ((judged, verdict) for judged in self.entries for verdict in judged.verdicts)

    def count(self, action: Action) -> int:
        return sum(verdict.action == action for _, verdict in self.verdicts())

    def unchecked(self) -> Counter[str]:
        """Each reason, with the number of objects that it affects."""
        return Counter(reason for judged in self.entries for reason in judged.unchecked)

    def apply_mode(self, mode: str) -> None:
        """The engine's actions are those of enforce. In the other modes nothing is denied."""
        if mode != "enforce" and (denials := self.count("deny")):
            self.notes.append(f"The policy's mode is {mode}. With enforce, there would be {count(denials, 'denial')}.")
            self.entries = [
                replace(judged, verdicts=tuple(replace(verdict, action="warn") for verdict in judged.verdicts))
                for judged in self.entries
            ]

    def exit_status(self, failing: frozenset[Action]) -> int:
        return 2 if self.errors or self.failures else int(any(self.count(action) for action in failing))
