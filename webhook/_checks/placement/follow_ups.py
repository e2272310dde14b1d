"""A fix that leads into no other finding: it is tried on a copy, and the edits that this calls for are added."""

from collections.abc import Iterator, Sequence
from dataclasses import fields
from typing import Any

from webhook._checks.framework.case import Case
from webhook._checks.framework.definition import REGISTERED
from webhook._model.edits import Edit, Step, set_field
from webhook._model.findings import CheckId, Finding
from webhook._model.objects import Json, Path
from webhook._model.wording import listing
from webhook._model.workload import Workload

# What smaller Pods, other nodes or fewer replicas can bring about.
_CONSEQUENCES = (
    CheckId.EXCEEDS_QUOTA,
    CheckId.IMPOSSIBLE_SPREAD,
    CheckId.ROLLOUT_DEADLOCK,
    CheckId.BLOCKING_DISRUPTION_BUDGET,
)
_MOST_ROUNDS = 4


class _Trial(Case):
    """A workload with a fix applied. The fixes of its own findings are not tried in turn."""


def followed_through(case: Case, fix: Sequence[Step]) -> tuple[Step, ...]:
    """With the further steps between its edits and its sentences, which offer another way."""
    edits = [step for step in fix if isinstance(step, Edit)]
    return (*edits, *follow_ups(case, edits), *(step for step in fix if step not in edits))


def follow_ups(case: Case, fix: Sequence[Step]) -> tuple[Step, ...]:
    """The steps to print after `fix`."""
    edits = [step for step in fix if isinstance(step, Edit)]
    if not edits or isinstance(case, _Trial):
        return ()
    added: list[Edit] = []
    averted: list[str] = []
    unavoidable: list[str] = []
    known: set[tuple[str, Path]] | None = None
    for _ in range(_MOST_ROUNDS):
        found = list(_findings(_edited(case, [*edits, *added])))
        if found and known is None:
            known = {(one.check, one.path) for one in _findings(_edited(case, []))}
        caused = next((one for one in found if (one.check, one.path) not in (known or ())), None)
        if caused is None:
            break
        more = [step for step in caused.steps if isinstance(step, Edit) and step not in added]
        if not more:
            unavoidable.append(f"That leads to {caused.check}: {caused.message} {caused.advice}")
            break
        added += more
        averted.append(caused.check)
    last = "The last edit averts" if len(added) == 1 else f"The last {len(added)} edits avert"
    reason = [f"{last} {listing(dict.fromkeys(averted))}, which this fix would otherwise cause."] if added else []
    return (*added, *reason, *unavoidable)


def _findings(case: Case) -> Iterator[Finding]:
    for check_id in _CONSEQUENCES:
        check = REGISTERED[check_id]
        if check.takes(case.workload.kind) and case.policy.checks.get(check_id) != "off":
            yield from (found for found in check.run(case) if isinstance(found, Finding))


def _edited(case: Case, edits: Sequence[Edit]) -> Case:
    template, workload = case.template, case.workload
    # The judged Pod may be a rehearsed or a borrowed one, which the workload does not hold.
    pod, raw, depth = template.raw, workload.raw, len(template.path)
    for edit in edits:
        if edit.path[:depth] == template.path:
            pod = _applied(pod, edit.path[depth:], edit)
        else:
            raw = _applied(raw, edit.path, edit)
    if depth and any(own.path == template.path for own in workload.templates):
        raw = _applied(raw, template.path, set_field(template.path, pod))
    edited = Workload(workload.kind, raw, workload.namespace)
    judged = next((own for own in edited.templates if own.path == template.path), template).replaced_by(pod)
    changes: Json = {"workload": edited, "judged": judged}
    if case.request.object is case.owners.top:
        changes |= {"request": case.request._replace(object=raw), "owners": case.owners._replace(top=raw)}
    return _Trial(**{field.name: getattr(case, field.name) for field in fields(case)} | changes)


def _applied(value: Any, path: Path, edit: Edit) -> Any:
    """A copy that shares all but the containers along `path`."""
    if not path:
        if edit.verb == "Set":
            return edit.value
        if isinstance(edit.value, dict) and (edit.verb == "Set in" or isinstance(value, dict)):
            return (value or {}) | edit.value
        return [*(value or ()), edit.value]
    step = path[0]
    copy: Any = list(value) if isinstance(step, int) else dict(value or {})
    if edit.verb == "Remove" and len(path) == 1:
        copy.pop(step) if isinstance(step, int) else copy.pop(step, None)
    else:
        copy[step] = _applied(copy[step] if isinstance(step, int) else copy.get(step), path[1:], edit)
    return copy
