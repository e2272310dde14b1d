"""One validation: which checks run, and which of their findings may deny."""

from collections.abc import Sequence
from dataclasses import replace

from webhook._checks.framework.case import Case
from webhook._checks.framework.catalogue import checks_on
from webhook._checks.framework.definition import Check
from webhook._engine.borrowed_templates import as_borrowed, borrowed_template, borrows_its_template
from webhook._engine.decisions import Judgement
from webhook._engine.judging import Findings, introduced, run_checks
from webhook._engine.rehearsal import can_rehearse, has_curable, leave_to_the_pods, run_rehearsed
from webhook._engine.scope import Scope, is_restore, read_scope
from webhook._facts.dry_runs import DryRun
from webhook._facts.facts import Facts
from webhook._facts.owners import read_owners
from webhook._model.findings import CheckId, Finding, Verdict
from webhook._model.kinds import DAEMON_SET
from webhook._model.knowledge import PENDING, Unknown
from webhook._model.pod_template import PodTemplate
from webhook._model.request import Operation, Request
from webhook._model.subject import Subject
from webhook._model.wording import listing
from webhook._model.workload import Workload
from webhook._mutations.target import targets_pods
from webhook._mutations.updates import is_same_manifest, may_be_rollback
from webhook._policy.rules import action_for
from webhook._policy.schema import Policy


class Validation:
    def __init__(self, request: Request, subject: Subject, workload: Workload, old: Workload | None, policy: Policy):
        self.request = request
        self.subject = subject
        self.workload = workload
        self.old = old
        self.policy = policy
        self._dry_runs: dict[int, DryRun | Unknown] = {}
        self.is_controlled = workload.controller is not None and request.operation is not Operation.AUDIT
        self.is_resumed = old is not None and old.is_suspended and not workload.is_suspended
        self.keeps_its_templates = old is not None and not self.is_resumed and _has_same_templates(workload, old)
        # Never denied. A queue such as Kueue edits a Job's template in the update that resumes it.
        self.is_protected = self.is_controlled or self.keeps_its_templates or self.is_resumed or is_restore(request)

    def evaluate(self, facts: Facts) -> Judgement:
        request, workload = self.request, self.workload
        owners = read_owners(workload, facts)
        scope = read_scope(request, self.subject.namespace, owners.top, facts, self.policy)
        judgement = Judgement(self.subject, scope.policy, bypasses=scope.bypasses)
        if scope.is_exempt or owners.gap is PENDING or scope.gap is PENDING:
            return judgement
        checks = _checks_for(workload, scope)
        notes = list(scope.notes)
        warnings: list[Finding] = []
        for template in workload.templates or (None,):
            case = Case(request, workload, self.old, owners, facts, scope.policy, template)
            findings = (
                self._run(checks, case)
                if template or not workload.kind.templates
                else self._borrow(checks, case, notes)
            )
            denials = self._denials(findings, checks, case, scope)
            judgement.verdicts += (Verdict(finding, "deny") for finding in denials)
            warnings += (finding for finding in findings.found.values() if finding not in denials)
            judgement.unchecked += findings.unchecked.values()
        judgement.verdicts += (Verdict(finding, "warn") for finding in warnings)
        if scope.gap is not None and judgement.denials:
            notes.append(f"Nothing was enforced, since the policy goes by namespace labels: {scope.gap.detail}.")
        # Such a DaemonSet gets no Pod to carry an Event, and the tools that it is left alone for discard warnings.
        is_stranded = workload.kind is DAEMON_SET and any(one.check is CheckId.UNTOLERATED_TAINT for one in warnings)
        if self.is_controlled or (is_stranded and not judgement.is_denied and targets_pods(owners, scope.policy)):
            judgement.owner = owners.top_reference
        if not self.is_controlled:
            judgement.notes = tuple(notes)
        return judgement

    def _run(self, checks: Sequence[Check], case: Case) -> Findings:
        if not can_rehearse(case):
            return run_checks(checks, case)
        if not (self.is_controlled or self.keeps_its_templates):
            return run_rehearsed(checks, case, self._dry_runs)
        findings = run_checks(checks, case)
        if self.is_controlled or self._is_scaled():
            leave_to_the_pods(findings, case)
        elif has_curable(findings):  # Or the same manifest again would be warned of what the cluster cures.
            return run_rehearsed(checks, case, self._dry_runs)
        return findings

    def _is_scaled(self) -> bool:
        before = self.old.templates if self.old else ()
        return [template.replicas for template in before] != [one.replicas for one in self.workload.templates]

    def _borrow(self, checks: Sequence[Check], case: Case, notes: list[str]) -> Findings:
        """For a custom workload in which no template was found."""
        if not borrows_its_template(self.workload):
            paths = listing((".".join(where.path) for where in self.workload.kind.templates), conjunction="or")
            notes.append(f"{self.subject} has no Pod template at {paths}, so it was not checked.")
            return Findings()
        template = borrowed_template(case)
        if isinstance(template, str):
            notes.append(template)
            return Findings()
        return as_borrowed(self._run(checks, replace(case, judged=template)), self.workload)

    def _denials(self, findings: Findings, checks: Sequence[Check], case: Case, scope: Scope) -> list[Finding]:
        denials = [
            finding
            for finding in findings.found.values()
            if action_for(scope.policy, finding) == "deny" and finding.check not in scope.allowed
        ]
        if not denials or is_restore(self.request):
            return []
        if self.is_protected or (case.judged and not self._asks_for_pods(case.judged)):
            return [finding for finding in denials if finding.check is CheckId.REPLICASET_STORM]
        return self._new_among(denials, checks, case, self.old) if self.old else denials

    def _asks_for_pods(self, template: PodTemplate) -> bool:
        """Whether Pods are to be made now, in this cluster, from the template as it is written."""
        return template.replicas > 0 and self.workload.kind.verbatim and not self.workload.runs_elsewhere

    def _new_among(self, denials: list[Finding], checks: Sequence[Check], case: Case, old: Workload) -> list[Finding]:
        # Every stored template counts, since an update may reorder a custom kind's.
        for template in old.templates if old.kind.templates else (None,):
            stored = replace(case, workload=old, old=None, judged=template, dry_run=None)
            denials = introduced(denials, self._run(checks, stored))
            if template and any(finding.subject in use.text for finding in denials for use in template.images):
                # Nothing can be said of an image that could not be looked up, so any fault of it may be an old one.
                unseen = {pull.written for pull in stored.pulls if isinstance(pull.answer, Unknown)}
                denials = [finding for finding in denials if finding.subject not in unseen]
        has_revisions = old.is_built_in and old.templates
        return [] if denials and has_revisions and may_be_rollback(self.workload, old, case.facts) else denials


def _checks_for(workload: Workload, scope: Scope) -> Sequence[Check]:
    checks, actions = checks_on(workload.kind), scope.policy.checks
    if not (actions or scope.exempt):
        return checks
    return [check for check in checks if check.id not in scope.exempt and actions.get(check.id) != "off"]


def _has_same_templates(workload: Workload, old: Workload) -> bool:
    if not workload.templates:
        return False
    if workload.is_built_in:
        return is_same_manifest(workload, old)
    return [template.raw for template in workload.templates] == [template.raw for template in old.templates]
