"""The one way in. Both methods raise MalformedError for an object that the API server would refuse."""

import time
from collections.abc import Callable
from threading import Semaphore

from webhook._checks.framework.case import Case
from webhook._checks.framework.catalogue import CHECKS
from webhook._checks.rollouts.blocking_disruption_budget import judge_budget
from webhook._engine.decisions import Judgement, Mutation, Subject
from webhook._engine.judging import Findings, introduced, run_checks
from webhook._engine.scope import SYSTEM_NAMESPACES, exempt_checks, is_restore, is_untouchable
from webhook._facts.facts import Facts
from webhook._facts.owners import read_owners
from webhook._facts.queries import ClusterSource
from webhook._model.findings import CheckId, Finding
from webhook._model.image_facts import ImageSource
from webhook._model.kinds import DISRUPTION_BUDGET, JOB, POD, WORKLOADS, Kind, kind_of
from webhook._model.knowledge import PENDING, Unknown
from webhook._model.objects import controller_of, dig, name_of, namespace_of
from webhook._model.request import Operation, Request
from webhook._model.shape import check_shape
from webhook._model.workload import Workload
from webhook._mutations.plan import Planner
from webhook._mutations.updates import is_same_manifest, may_be_rollback
from webhook._policy.schema import Policy

MOST_WAITING = 32  # Requests that may wait long for a look-up at one time.
# What cannot be denied is not worth a long wait: a scale-up must not move at a sick registry's pace.
_ADVICE_SECONDS = 1.0


class Engine:
    def __init__(
        self, cluster: ClusterSource, images: ImageSource, policy: Callable[[], Policy], own_namespace: str
    ) -> None:
        self._cluster = cluster
        self._images = images
        self._policy = policy
        self._excluded = {*SYSTEM_NAMESPACES, own_namespace}
        self._patience = Semaphore(MOST_WAITING)

    def facts(self, deadline: float, *, strict: bool = True) -> Facts:
        return Facts(self._cluster, self._images, deadline, strict=strict, patience=self._patience)

    def mutate(self, request: Request, deadline: float) -> Mutation:
        policy, (kind, subject) = self._policy(), self._identify(request)
        if kind not in WORKLOADS or not kind:
            return Mutation(subject, policy)
        workload, old = _read(kind, request)
        facts = self.facts(deadline, strict=workload.controller is None)

        def evaluate() -> Mutation:
            owners = read_owners(workload, facts)
            if owners.gap is PENDING:
                return Mutation(subject, policy)
            # A restored workload must keep matching the ReplicaSets that are restored with it.
            is_exempt = (
                is_restore(request) or exempt_checks(request, subject.namespace, owners.top, facts, policy) is None
            )
            plan = Planner(request, workload, old, owners, facts, policy, is_exempt).plan()
            draft = plan.wanted if plan.wanted and policy.mode == "enforce" else plan.kept
            owner = owners.top_reference if workload.controller else None
            return Mutation(subject, policy, draft.patch(workload), plan.changes, plan.skipped, plan.notices, owner)

        return facts.settle(evaluate)

    def validate(self, request: Request, deadline: float) -> Judgement:
        policy, (kind, subject) = self._policy(), self._identify(request)
        if kind is DISRUPTION_BUDGET:
            return self._validate_budget(request, subject, policy, deadline)
        if kind not in WORKLOADS or not kind:
            return Judgement(subject, policy)
        workload, old = _read(kind, request)
        is_unchanged = old is not None and is_same_manifest(workload, old)
        if is_unchanged and kind in (POD, JOB):
            return Judgement(subject, policy)
        is_controlled = workload.controller is not None and request.operation is not Operation.AUDIT
        is_protected = is_controlled or is_unchanged or is_restore(request)
        if is_protected:
            deadline = min(deadline, time.monotonic() + _ADVICE_SECONDS)
        facts = self.facts(deadline, strict=not is_controlled)

        def evaluate() -> Judgement:
            owners = read_owners(workload, facts)
            exempt = exempt_checks(request, subject.namespace, owners.top, facts, policy)
            if exempt is None or owners.gap is PENDING:
                return Judgement(subject, policy)
            checks = CHECKS
            if exempt or policy.checks:
                checks = tuple(c for c in CHECKS if c.id not in exempt and policy.checks.get(c.id) != "off")
            outcome = run_checks(checks, Case(request, workload, old, owners, facts, policy))
            denials = outcome.denials(policy)
            if is_protected:
                denials = [finding for finding in denials if _may_deny_protected(finding, request)]
            elif old and denials:
                stored = Case(request, old, None, owners, facts, policy)
                # Nothing can be said of an image that could not be looked up, so any fault of it may be an old one.
                unseen = {pull.written for pull in stored.pulls if isinstance(pull.answer, Unknown)}
                denials = [new for new in introduced(denials, run_checks(checks, stored)) if new.subject not in unseen]
                if denials and may_be_rollback(workload, old, facts):
                    denials = []
            owner = owners.top_reference if is_controlled else None
            return Judgement(subject, policy, outcome.verdicts(denials), list(outcome.unchecked.values()), owner)

        return facts.settle(evaluate)

    def _validate_budget(self, request: Request, subject: Subject, policy: Policy, deadline: float) -> Judgement:
        budget, check_id = request.object, CheckId.BLOCKING_DISRUPTION_BUDGET
        check_shape(budget)
        facts = self.facts(deadline)

        def judge(obj: object) -> Findings:
            outcome = Findings()
            outcome.gather(check_id, judge_budget, obj, subject.namespace, facts)
            return outcome

        def evaluate() -> Judgement:
            exempt = exempt_checks(request, subject.namespace, budget, facts, policy)
            if exempt is None or check_id in exempt or policy.checks.get(check_id) == "off":
                return Judgement(subject, policy)
            outcome = judge(budget)
            denials = [] if controller_of(budget) or is_restore(request) else outcome.denials(policy)
            if denials and request.old_object:
                denials = introduced(denials, judge(request.old_object))
            return Judgement(subject, policy, outcome.verdicts(denials), list(outcome.unchecked.values()))

        return facts.settle(evaluate)

    def _identify(self, request: Request) -> tuple[Kind | None, Subject]:
        """The kind is None for a request that is none of willrun's business."""
        obj = request.object
        kind = kind_of(obj.get("apiVersion"), obj.get("kind"))
        name = name_of(obj) or dig(obj, "metadata", "generateName") or ""
        subject = Subject(str(obj.get("kind")), str(namespace_of(obj) or request.namespace or "default"), str(name))
        is_excluded = subject.namespace in self._excluded and request.operation is not Operation.AUDIT
        return (None if is_excluded or is_untouchable(request) else kind), subject


def _read(kind: Kind, request: Request) -> tuple[Workload, Workload | None]:
    workload = Workload(kind, request.object, request.namespace)
    if request.operation is not Operation.UPDATE:
        return workload, None
    return workload, Workload(kind, request.old_object or {}, request.namespace)


def _may_deny_protected(finding: Finding, request: Request) -> bool:
    return finding.check is CheckId.REPLICASET_STORM and not is_restore(request)
