"""`willrun audit --unstick`: delete the one Pod that holds a StatefulSet's rollout."""

from datetime import timedelta

from webhook._checks.rollouts.stuck_statefulset import Blocker, find_blocker
from webhook._cluster.api import Api, ApiError
from webhook._commands.batch import deadline
from webhook._engine.engine import Engine
from webhook._model.findings import CheckId
from webhook._model.kinds import POD, STATEFUL_SET
from webhook._model.objects import dig, name_of
from webhook._model.subject import Subject
from webhook._model.workload import Workload
from webhook._report.report import Report


def unstick_all(api: Api, engine: Engine, report: Report, unready_for: timedelta, *, dry_run: bool) -> None:
    stuck = [judged for judged, verdict in report.verdicts() if verdict.finding.check is CheckId.STUCK_STATEFULSET]
    if not stuck:
        report.notes.append("No StatefulSet is stuck, so no Pod was deleted.")
    for subject in (judged.subject for judged in stuck):
        try:
            report.notes.append(f"{subject}: {_unstick(api, engine, subject, unready_for, dry_run)}.")
        except ApiError as error:
            report.failures.append(f"cannot unstick {subject}: {error}")


def _unstick(api: Api, engine: Engine, subject: Subject, unready_for: timedelta, dry_run: bool) -> str:
    # Read again: on a large cluster the finding is minutes old.
    stored = api.get(STATEFUL_SET, subject.namespace, subject.name)
    if not stored or dig(stored, "status", "observedGeneration") != stored["metadata"]["generation"]:
        return "left alone, since it has just changed"
    workload, facts = Workload(STATEFUL_SET, stored), engine.facts(deadline())
    blocker = facts.settle(lambda: find_blocker(workload, workload, facts))
    if not isinstance(blocker, Blocker):
        return "left alone, since no Pod is known to hold it any more"
    name = name_of(blocker.pod)
    if blocker.partition is not None:
        return f"left Pod {name} alone, since it would return on the old revision"
    if blocker.unready_for < unready_for:
        return f"left Pod {name} alone, since it has not been unready for as long as --unready-for"
    # The UID keeps a replacement of the same name safe.
    options = {"preconditions": {"uid": blocker.pod["metadata"]["uid"]}, "dryRun": ["All"] if dry_run else []}
    api.request("DELETE", api.path(POD, subject.namespace, name), body=options)
    return f"{'would delete' if dry_run else 'deleted'} Pod {name}, which returns on the new revision"
