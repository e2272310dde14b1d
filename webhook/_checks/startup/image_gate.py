"""Whether a start-up check may make a review wait for a registry."""

from webhook._checks.framework.case import Case
from webhook._model.findings import CheckId

_IMAGE_CHECKS = (
    CheckId.IMAGE_NOT_FOUND,
    CheckId.IMAGE_BLOB_MISSING,
    CheckId.IMAGE_PLATFORM_MISMATCH,
    CheckId.IMAGE_RUNS_AS_ROOT,
    CheckId.IMAGE_UNAUTHORIZED,
)


def image_checks_are_on(case: Case) -> bool:
    """Whoever turned them all off wants no registry asked."""
    return any(case.policy.checks.get(check_id) != "off" for check_id in _IMAGE_CHECKS)
