"""What the engine is asked to judge, whoever asks."""

from dataclasses import dataclass
from enum import StrEnum

from webhook._model.objects import Json


class Operation(StrEnum):
    CREATE = "CREATE"
    UPDATE = "UPDATE"
    AUDIT = "AUDIT"  # A stored object: would its Pods come back if they were restarted now?


@dataclass(frozen=True, slots=True)
class Request:
    operation: Operation
    object: Json
    namespace: str = ""  # For an object that names none.
    old_object: Json | None = None
    # The API server's userInfo. None on the command line, whose user sees only what they could read anyway.
    user: Json | None = None
    field_manager: str = ""
    dry_run: bool = False

    @property
    def username(self) -> str:
        return str((self.user or {}).get("username") or "")
