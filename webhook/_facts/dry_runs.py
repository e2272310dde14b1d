"""The question of a rehearsal, and its answers: what does the cluster make of this Pod?"""

from typing import NamedTuple

from webhook._model.knowledge import Cause, Unknown
from webhook._model.objects import Json

NO_REHEARSAL = Unknown(Cause.NOT_IN_SNAPSHOT, "a snapshot cannot rehearse a Pod")
NOT_PERMITTED = Unknown(Cause.SKIPPED, "this account may not create Pods as a dry run")


class Rehearse(NamedTuple):
    """Answered by a DryRun. A source recalls only that it cannot rehearse in the namespace, whatever the Pod."""

    namespace: str
    pod: bytes = b""


class Refusal(NamedTuple):
    message: str  # The API server's own.
    invalid_fields: tuple[str, ...] = ()  # Set only where its own validation refused the Pod.


class DryRun(NamedTuple):
    result: Json | Refusal
    # It took long enough for a webhook that fails open to have timed out, which the answer does not show.
    was_slow: bool = False
