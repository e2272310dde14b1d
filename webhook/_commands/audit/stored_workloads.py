"""`willrun audit`: would what runs now come back, if its Pods were restarted?"""

from collections.abc import Sequence

from webhook._cluster.api import Api
from webhook._commands.audit.running import top_level_workloads
from webhook._commands.batch import Progress, deadline, reasons_unchecked, side_by_side
from webhook._engine.engine import Engine
from webhook._model.objects import Json
from webhook._model.request import Operation, Request
from webhook._model.shape import MalformedError
from webhook._report.report import Entry, Report, Subject


def audit_workloads(api: Api, engine: Engine, namespace: str, progress: Progress) -> Report:
    report = Report(judge_stored(engine, top_level_workloads(api, namespace, progress), progress))
    if not report.entries:
        report.notes.append(f"No workload was found in {f'namespace {namespace}' if namespace else 'the cluster'}.")
    return report


def judge_stored(engine: Engine, workloads: Sequence[Json], progress: Progress) -> list[Entry]:
    def judge(obj: Json) -> Entry:
        try:
            judgement = engine.validate(Request(Operation.AUDIT, obj), deadline())
        except MalformedError as error:  # The API server stored it, so the fault is ours.
            return Entry(Subject.of(obj), unchecked=(f"willrun cannot read it: {error}",))
        return Entry(Subject.of(obj), tuple(judgement.verdicts), reasons_unchecked(judgement))

    judged: list[Entry] = []
    for one in side_by_side(judge, workloads):
        judged.append(one)
        progress("Judging workloads", len(judged), len(workloads))
    return judged
