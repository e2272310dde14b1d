"""Running the checks, and deciding which of their findings may deny."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from webhook._checks.framework.case import Case
from webhook._checks.framework.definition import Check, Found
from webhook._checks.placement.unschedulable import PLACEMENT
from webhook._model.findings import CheckId, Finding, Unchecked, Verdict
from webhook._model.knowledge import Cause, Unknown
from webhook._policy.rules import action_for
from webhook._policy.schema import Policy

BUG = Unknown(Cause.INTERNAL, "willrun ran into a bug of its own, and has logged it")

_log = logging.getLogger(__name__)


@dataclass(slots=True)
class Findings:
    findings: dict[tuple[CheckId, str], Finding] = field(default_factory=dict)
    unchecked: dict[tuple[CheckId, str], Unchecked] = field(default_factory=dict)

    def gather(self, check_id: CheckId, run: Callable[..., Found], *arguments: object) -> None:
        """One finding a subject. A check that fails is unknown, and the others still run."""
        try:
            for result in run(*arguments):
                if isinstance(result, Finding):
                    self.findings.setdefault((result.check, result.subject), result)
                else:
                    self.unchecked.setdefault((result.check, result.subject), result)
        except Exception:
            _log.exception("check %s failed", check_id)
            self.unchecked[check_id, ""] = Unchecked(check_id, "", BUG)

    def denials(self, policy: Policy) -> list[Finding]:
        return [finding for finding in self.findings.values() if action_for(policy, finding) == "deny"]

    def verdicts(self, denials: Sequence[Finding]) -> list[Verdict]:
        denied = set(denials)
        warnings = (Verdict(finding, "warn") for finding in self.findings.values() if finding not in denied)
        return [*(Verdict(finding, "deny") for finding in denials), *warnings]


def run_checks(checks: Iterable[Check], case: Case) -> Findings:
    outcome = Findings()
    for check in checks:
        outcome.gather(check.id, check.run, case)
    return outcome


def introduced(denials: list[Finding], before: Findings) -> list[Finding]:
    """The faults that the stored object is known not to have had."""
    had: dict[tuple[str, str], bool] = {_fault(*key): True for key in before.unchecked}
    had |= {_fault(*key): finding.proven for key, finding in before.findings.items()}
    failed = {check for (check, _), unchecked in before.unchecked.items() if unchecked.why is BUG}

    def is_new(finding: Finding) -> bool:
        was_proven = had.get(_fault(finding.check, finding.subject))
        # An image that some nodes could not run, and now none can, has become a new fault.
        return was_proven is None or (finding.proven and not was_proven and finding.subject != PLACEMENT)

    return [finding for finding in denials if finding.check not in failed and is_new(finding)]


def _fault(check: CheckId, subject: str) -> tuple[str, str]:
    return ("" if subject == PLACEMENT else check), subject
