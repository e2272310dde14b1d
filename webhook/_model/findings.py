"""What checks find, and what the policy makes of it."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

from webhook._model.edits import Fix, Step
from webhook._model.knowledge import Unknown
from webhook._model.objects import Path


class CheckId(StrEnum):
    """In the order in which findings are reported: the surest cause of a failed start comes first."""

    INVALID_IMAGE_NAME = "invalid-image-name"
    IMAGE_NOT_FOUND = "image-not-found"
    IMAGE_BLOB_MISSING = "image-blob-missing"
    IMAGE_PLATFORM_MISMATCH = "image-platform-mismatch"
    POD_REFUSED = "pod-refused"
    NO_COMMAND = "no-command"
    KUBELET_REFUSES = "kubelet-refuses"
    BAD_MOUNT = "bad-mount"
    UNTOLERATED_TAINT = "untolerated-taint"
    NO_MATCHING_NODE = "no-matching-node"
    REQUEST_TOO_LARGE = "request-too-large"
    VOLUME_ZONE_CONFLICT = "volume-zone-conflict"
    UNBINDABLE_CLAIM = "unbindable-claim"
    CROSS_NAMESPACE_SECRET_PROVIDER_CLASS = "cross-namespace-secret-provider-class"
    REPLICASET_STORM = "replicaset-storm"
    STUCK_STATEFULSET = "stuck-statefulset"
    IMPOSSIBLE_SPREAD = "impossible-spread"
    EXCEEDS_QUOTA = "exceeds-quota"
    UNAVAILABLE_DEVICE = "unavailable-device"
    UNKNOWN_SCHEDULER = "unknown-scheduler"
    IMAGE_RUNS_AS_ROOT = "image-runs-as-root"
    ROLLOUT_DEADLOCK = "rollout-deadlock"
    BLOCKING_DISRUPTION_BUDGET = "blocking-disruption-budget"
    UNSYNCED_SECRET = "unsynced-secret"
    MISSING_REFERENCE = "missing-reference"
    STALE_DIGEST = "stale-digest"
    IMAGE_UNAUTHORIZED = "image-unauthorized"


class PassingId(StrEnum):
    """Troubles that may pass, so that no check reports them. `why` and the what-ifs do."""

    NO_ROOM = "no-room"
    QUOTA_USED_UP = "quota-used-up"
    CRASH_LOOP = "crash-loop"
    NOT_READY = "not-ready"
    WAITING = "waiting"


Action = Literal["deny", "warn"]


@dataclass(frozen=True, slots=True)
class Finding:
    check: CheckId | PassingId
    path: Path
    message: str  # The fact, as a sentence.
    fix: Fix
    proven: bool = False
    # What the fault is about, such as an image or a Secret. It tells a fault that an update introduces
    # from one that was already there.
    subject: str = ""
    # Set where the finding only reports an unknown, which not even the policy may turn into a denial.
    advisory: bool = False

    @property
    def steps(self) -> tuple[Step, ...]:
        return self.fix if isinstance(self.fix, tuple) else (self.fix,)

    @property
    def advice(self) -> str:
        """The fix in words, one step a line."""
        return "\n".join(map(str, self.steps))


@dataclass(frozen=True, slots=True)
class Verdict:
    """A finding, and what `mode: enforce` does about it."""

    finding: Finding
    action: Action


@dataclass(frozen=True, slots=True)
class Unchecked:
    """What a check had to leave out, and why."""

    check: CheckId
    subject: str
    why: Unknown
