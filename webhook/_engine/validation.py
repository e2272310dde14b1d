"""One validation: which checks run, and which of their findings may deny."""

from dataclasses import dataclass, replace

from webhook._checks.framework.case import Case
from webhook._checks.framework.catalogue import CHECKS
from webhook._checks.framework.definition import Check
from webhook._engine.decisions import Judgement, Subject
from webhook._engine.judging import Findings, introduced, run_checks
from webhook._engine.scope import Scope, is_restore, read_scope
from webhook._facts.facts import Facts
from webhook._facts.owners import read_owners
from webhook._model.findings import CheckId, Finding, Verdict
from webhook._model.knowledge import PENDING, Unknown
from webhook._model.request import Operation, Request
from webhook._model.wording import listing
from webhook._model.workload import Workload
from webhook._mutations.updates import is_same_manifest, may_be_rollback
from webhook._policy.rules import action_for
from webhook._policy.schema import Policy


@dataclass(slots=True)
class Validation:
    request: Request
    subject: Subject
    workload: Workload
    old: Workload | None
    policy: Policy

    @property
    def is_controlled(self) -> bool:
        return self.workload.controller is not None and self.request.operation is not Operation.AUDIT

    @property
    def is_resumed(self) -> bool:
        return self.old is not None and self.old.is_suspended and not self.workload.is_suspended

    def leaves_templates_alone(self) -> bool:
        workload, old = self.workload, self.old
        if old is None or not workload.templates:
            return False
        if workload.is_built_in:
            return is_same_manifest(workload, old)
        return [template.raw for template in workload.templates] == [template.raw for template in old.templates]

    def evaluate(self, facts: Facts, *, is_protected: bool) -> Judgement:
        """`is_protected` marks a request that is never denied."""
        request, workload = self.request, self.workload
        owners = read_owners(workload, facts)
        scope = read_scope(request, self.subject.namespace, owners.top, facts, self.policy)
        judgement = Judgement(self.subject, scope.policy, bypasses=scope.bypasses)
        if scope.is_exempt or owners.gap is PENDING or scope.gap is PENDING:
            return judgement
        checks = [
            check
            for check in CHECKS
            if check.takes(workload.kind)
            and check.id not in scope.exempt
            and scope.policy.checks.get(check.id) != "off"
        ]
        warnings: list[Finding] = []
        for template in workload.templates if workload.kind.templates else (None,):
            case = Case(request, workload, self.old, owners, facts, scope.policy, template)
            findings = run_checks(checks, case)
            denials = self._denials(findings, checks, case, scope, is_protected)
            judgement.verdicts += (Verdict(finding, "deny") for finding in denials)
            warnings += (finding for finding in findings.found.values() if finding not in denials)
            judgement.unchecked += findings.unchecked.values()
        judgement.verdicts += (Verdict(finding, "warn") for finding in warnings)
        if self.is_controlled:
            judgement.owner = owners.top_reference
        else:
            judgement.notes = (*scope.notes, *self._notes(scope, judgement))
        return judgement

    def _denials(
        self, findings: Findings, checks: list[Check], case: Case, scope: Scope, is_protected: bool
    ) -> list[Finding]:
        denials = [
            finding
            for finding in findings.found.values()
            if action_for(scope.policy, finding) == "deny" and finding.check not in scope.allowed
        ]
        if not denials or is_restore(self.request):
            return []
        template = case.judged
        if is_protected or (template and not (template.replicas and self.workload.kind.verbatim)):
            return [finding for finding in denials if finding.check is CheckId.REPLICASET_STORM]
        return self._new_among(denials, checks, case, self.old) if self.old else denials

    def _new_among(self, denials: list[Finding], checks: list[Check], case: Case, old: Workload) -> list[Finding]:
        if case.judged is None:
            return introduced(denials, run_checks(checks, replace(case, workload=old, old=None)))
        # Every stored template counts, since an update may reorder a custom kind's.
        for template in old.templates:
            stored = replace(case, workload=old, old=None, judged=template)
            denials = introduced(denials, run_checks(checks, stored))
            if any(finding.subject in use.text for finding in denials for use in template.images):
                # Nothing can be said of an image that could not be looked up, so any fault of it may be an old one.
                unseen = {pull.written for pull in stored.pulls if isinstance(pull.answer, Unknown)}
                denials = [finding for finding in denials if finding.subject not in unseen]
        return [] if denials and old.is_built_in and may_be_rollback(self.workload, old, case.facts) else denials

    def _notes(self, scope: Scope, judgement: Judgement) -> list[str]:
        notes, kind = [], self.workload.kind
        if scope.gap is not None and judgement.denials:
            notes.append(
                f"Nothing was enforced, since the policy depends on the namespace's labels: {scope.gap.detail}."
            )
        if kind.templates and not self.workload.templates:
            paths = listing((".".join(where.path) for where in kind.templates), conjunction="or")
            notes.append(f"{self.subject} has no Pod template at {paths}, so it was not checked.")
        return notes
