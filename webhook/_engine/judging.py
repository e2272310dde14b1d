"""Running the checks, and telling a new fault from an old one."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, field

from webhook._checks.framework.case import Case
from webhook._checks.framework.definition import Check
from webhook._checks.placement.unschedulable import PLACEMENT
from webhook._model.findings import CheckId, Finding, Unchecked
from webhook._model.knowledge import BUG, OUT_OF_MEMORY, why_failed

_log = logging.getLogger(__name__)


@dataclass(slots=True)
class Findings:
    """Of one template: at most one for each check and subject."""

    found: dict[tuple[str, str], Finding] = field(default_factory=dict)
    unchecked: dict[tuple[str, str], Unchecked] = field(default_factory=dict)


def run_checks(checks: Iterable[Check], case: Case) -> Findings:
    """A check that fails is unknown, and the others still run."""
    findings = Findings()
    for check in checks:
        try:
            for result in check.run(case):
                if isinstance(result, Finding):
                    findings.found.setdefault((result.check, result.subject), result)
                else:
                    findings.unchecked.setdefault((result.check, result.subject), result)
        except Exception as error:
            _log.exception("check %s failed", check.id)
            findings.unchecked[check.id, ""] = Unchecked(check.id, "", why_failed(error))
    return findings


def introduced(denials: list[Finding], before: Findings) -> list[Finding]:
    """The faults that the stored object is known not to have had."""
    had: dict[tuple[str, str], bool] = {_fault(*key): True for key in before.unchecked}
    had |= {_fault(*key): finding.proven or finding.advisory for key, finding in before.found.items()}
    failed: set[CheckId] = {entry.check for entry in before.unchecked.values() if entry.why in (BUG, OUT_OF_MEMORY)}

    def is_new(finding: Finding) -> bool:
        was_proven = had.get(_fault(finding.check, finding.subject))
        # An image that some nodes could not run, and now none can, has become a new fault.
        return was_proven is None or (finding.proven and not was_proven and finding.subject != PLACEMENT)

    return [finding for finding in denials if finding.check not in failed and is_new(finding)]


def _fault(check: str, subject: str) -> tuple[str, str]:
    return ("" if subject == PLACEMENT else check), subject
