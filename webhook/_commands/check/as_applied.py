"""`willrun check`: manifests through both hooks, as if they were being created."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace

import jsonpatch
import yaml

from webhook._cluster.overlay import Overlay
from webhook._cluster.snapshot_source import Snapshot, SnapshotError
from webhook._commands.batch import deadline, reasons_unchecked, side_by_side
from webhook._commands.check.manifest_files import Manifests
from webhook._commands.check.manifest_shapes import JUDGED
from webhook._commands.image_sources import OFFLINE_NOTE, open_images
from webhook._commands.sources import Sources
from webhook._engine.engine import Engine
from webhook._engine.messages import describe_change
from webhook._engine.scope import SYSTEM_NAMESPACES
from webhook._files.documents import Document
from webhook._model.findings import CheckId
from webhook._model.kinds import DISRUPTION_BUDGET, kind_of
from webhook._model.objects import Json, dotted, labels_of, namespace_of
from webhook._model.request import Operation, Request
from webhook._model.wording import count, listing
from webhook._policy.rules import SKIP_LABEL
from webhook._report.report import Entry, Report, Subject

_Input = tuple[Document, Json]  # With the object as it would be sent: in its namespace.


def check_manifests(manifests: Manifests, sources: Sources, namespace: str, *, offline: bool, diff: bool) -> Report:
    report = Report(errors=list(manifests.errors))
    inputs = [(document, _in_namespace(document.value, namespace)) for document in manifests.objects]
    cluster = Overlay.applying(sources.cluster, _as_facts(inputs, report))
    engine = Engine(
        cluster, open_images(sources.policy, offline=offline), lambda: sources.policy, sources.own_namespace
    )
    judge = _Judge(engine, (*SYSTEM_NAMESPACES, sources.own_namespace), diff)
    wanted = [(document, obj) for document, obj in inputs if kind_of(obj["apiVersion"], obj["kind"]) in JUDGED]
    # With nothing to wait for, threads would only take turns.
    each = map if offline and not sources.api else side_by_side
    report.entries = _budgets_once(list(each(judge, wanted)))

    if manifests.foreign:
        report.notes.append(f"Passed over what is not a Kubernetes object in {listing(manifests.foreign)}.")
    if wanted:
        report.notes += sources.notes
        if offline:
            report.notes.append(OFFLINE_NOTE)
    elif not report.errors:
        report.notes.append(f"No workload was found: the input has {count(len(inputs), 'other object')}.")
    report.apply_mode(sources.policy.mode)
    return report


@dataclass(frozen=True, slots=True)
class _Judge:
    engine: Engine
    excluded_namespaces: tuple[str, ...]
    shows_diff: bool

    def __call__(self, given: _Input) -> Entry:
        document, obj = given
        subject = Subject.of(obj)
        if subject.namespace in self.excluded_namespaces:
            return Entry(subject, unchecked=(f"the webhook leaves {subject.namespace} alone",), document=document)
        if labels_of(obj).get(SKIP_LABEL) == "true":
            return Entry(subject, unchecked=(f"labelled {SKIP_LABEL}=true",), document=document)
        mutation = self.engine.mutate(Request(Operation.CREATE, obj, dry_run=True), deadline())
        mutated = jsonpatch.apply_patch(obj, mutation.patch) if mutation.patch else obj
        judgement = self.engine.validate(Request(Operation.CREATE, mutated, dry_run=True), deadline())
        # In the other modes the webhook only says what it would change.
        changes = tuple(describe_change(change, made=False) for change in mutation.changes if mutation.patch)
        diff = "\n".join(_diff(obj, mutation.patch)) if self.shows_diff else ""
        return Entry(subject, tuple(judgement.verdicts), reasons_unchecked(judgement), changes, diff, document)


def _in_namespace(obj: Json, namespace: str) -> Json:
    kind = kind_of(obj["apiVersion"], obj["kind"])
    if kind is None or not kind.namespaced or namespace_of(obj):
        return obj
    return obj | {"metadata": obj.get("metadata", {}) | {"namespace": namespace}}


def _as_facts(inputs: list[_Input], report: Report) -> list[Json]:
    sound = []
    for document, obj in inputs:
        try:
            Snapshot([obj])
            sound.append(obj)
        except SnapshotError as error:
            report.errors.append(document.error((), str(error).replace(" in the cluster state", "")))
    return sound


def _budgets_once(judged: list[Entry]) -> list[Entry]:
    """The webhook reports a budget on whichever arrives second. Here both are present, so the budget has it."""
    said = {
        (one.subject.namespace, verdict.finding.subject)
        for one in judged
        if one.subject.kind == DISRUPTION_BUDGET.name
        for verdict in one.verdicts
    }

    def without_repeats(one: Entry) -> Entry:
        verdicts = (
            verdict
            for verdict in one.verdicts
            if verdict.finding.check is not CheckId.BLOCKING_DISRUPTION_BUDGET
            or (one.subject.namespace, verdict.finding.subject) not in said
        )
        return replace(one, verdicts=tuple(verdicts))

    return [one if one.subject.kind == DISRUPTION_BUDGET.name else without_repeats(one) for one in judged]


def _diff(obj: Json, patch: list[Json]) -> Iterator[str]:
    """A hunk for each changed field, with no lines around it: those could hold a secret from `env`."""
    for operation in patch:
        pointer = jsonpatch.JsonPointer(operation["path"])
        path = tuple(int(step) if step.isdigit() else step for step in pointer.parts if step != "-")
        yield f"@@ {dotted(path)} @@"
        if operation["op"] != "add":
            yield from _as_lines("-", pointer.resolve(obj))
        if operation["op"] != "remove":
            yield from _as_lines("+", [operation["value"]] if pointer.parts[-1] == "-" else operation["value"])
        obj = jsonpatch.apply_patch(obj, [operation])


def _as_lines(sign: str, value: object) -> Iterator[str]:
    text = value if isinstance(value, str) else yaml.safe_dump(value, sort_keys=False, width=sys.maxsize)
    return (f"{sign} {line}" for line in text.splitlines())
