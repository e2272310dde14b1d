"""What checks find, and what the policy makes of it."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

from webhook._model.knowledge import Unknown
from webhook._model.objects import Path


class CheckId(StrEnum):
    """In the order in which findings are reported: the surest cause of a failed start comes first."""

    INVALID_IMAGE_NAME = "invalid-image-name"
    IMAGE_NOT_FOUND = "image-not-found"
    IMAGE_BLOB_MISSING = "image-blob-missing"
    IMAGE_PLATFORM_MISMATCH = "image-platform-mismatch"
    UNTOLERATED_TAINT = "untolerated-taint"
    NO_MATCHING_NODE = "no-matching-node"
    REQUEST_TOO_LARGE = "request-too-large"
    VOLUME_ZONE_CONFLICT = "volume-zone-conflict"
    CROSS_NAMESPACE_SECRET_PROVIDER_CLASS = "cross-namespace-secret-provider-class"
    REPLICASET_STORM = "replicaset-storm"
    STUCK_STATEFULSET = "stuck-statefulset"
    IMPOSSIBLE_SPREAD = "impossible-spread"
    EXCEEDS_QUOTA = "exceeds-quota"
    IMAGE_RUNS_AS_ROOT = "image-runs-as-root"
    ROLLOUT_DEADLOCK = "rollout-deadlock"
    BLOCKING_DISRUPTION_BUDGET = "blocking-disruption-budget"
    UNSYNCED_SECRET = "unsynced-secret"
    MISSING_REFERENCE = "missing-reference"
    STALE_DIGEST = "stale-digest"
    IMAGE_UNAUTHORIZED = "image-unauthorized"


Action = Literal["deny", "warn"]


@dataclass(frozen=True, slots=True)
class Finding:
    check: CheckId
    path: Path
    message: str  # The fact, as a sentence.
    fix: str  # What to change; one step a line.
    proven: bool = False
    # What the fault is about, such as an image or a Secret. It tells a fault that an update introduces
    # from one that was already there.
    subject: str = ""
    # Set where the finding only reports an unknown, which not even the policy may turn into a denial.
    advisory: bool = False


@dataclass(frozen=True, slots=True)
class Verdict:
    finding: Finding
    action: Action


@dataclass(frozen=True, slots=True)
class Unchecked:
    """What a check had to leave out, and why."""

    check: CheckId
    subject: str
    why: Unknown
