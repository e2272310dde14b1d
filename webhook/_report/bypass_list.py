"""The result of `audit --bypasses`, as text and as JSON. docs/audit.md describes the fields."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field

from click import style

from webhook._model.findings import CheckId, Verdict
from webhook._model.subject import Subject
from webhook._model.wording import count, listing
from webhook._report.as_text import printable

_TITLES = {"skip": "Skip label on", "allow": "Allow annotation on", "exemption": "The policy's"}
_MOST_SHOWN = 10


@dataclass(slots=True)
class Listed:
    type: str
    where: str
    namespace: str  # Empty for an exemption, and for a label on a Namespace.
    checks: tuple[CheckId, ...] = ()
    reason: str = ""
    remark: str = ""  # Said in place of "it hides nothing", where that is not the whole truth.
    matches: int = 0
    hides: list[tuple[Subject, Verdict]] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)


@dataclass(slots=True)
class BypassList:
    bypasses: list[Listed]
    notes: list[str]

    def as_text(self) -> str:
        hiding, total = sum(bool(listed.hides) for listed in self.bypasses), len(self.bypasses)
        summary = f"Found {total} bypass{'es' * (total != 1)}, with {hiding} hiding a finding now."
        last = [*map(printable, self.notes), style(summary if total else "Found no bypass.", bold=True)]
        return "\n\n".join("\n".join(block) for block in (*map(_lines, self.bypasses), last))

    def as_json(self) -> str:
        bypasses = [
            {
                "type": listed.type,
                "where": listed.where,
                "namespace": listed.namespace,
                "checks": listed.checks,
                "reason": listed.reason,
                "remark": listed.remark,
                "matches": listed.matches,
                "hides": [
                    {"check": verdict.finding.check, "enforced": verdict.action, "message": verdict.finding.message}
                    | {"kind": subject.kind, "namespace": subject.namespace, "name": subject.name}
                    for subject, verdict in listed.hides
                ],
                "unchecked": listed.unchecked,
            }
            for listed in self.bypasses
        ]
        return json.dumps({"bypasses": bypasses, "notes": self.notes}, indent=2)


def _lines(listed: Listed) -> Iterator[str]:
    home = f" in {listed.namespace}" if listed.namespace else ""
    checks = f", for {listing(listed.checks, _MOST_SHOWN)}" if listed.checks else ""
    yield style(printable(f"{_TITLES[listed.type]} {listed.where}{home}"), bold=True) + checks
    if listed.type == "exemption":
        yield f"  Reason: {printable(listed.reason or 'none is given')}"
    for subject, verdict in listed.hides[:_MOST_SHOWN]:
        what = "a denial of" if verdict.action == "deny" else "a warning on"
        yield printable(f"  Hides {what} {subject}: {verdict.finding.check}: {verdict.finding.message}")
    if len(listed.hides) > _MOST_SHOWN:
        yield f"  Hides {count(len(listed.hides) - _MOST_SHOWN, 'more finding')}; -o json lists them."
    if listed.remark:
        yield f"  {listed.remark}"
    elif not listed.matches:
        yield style("  It matches no workload.", fg="green")
    elif not listed.hides:
        yield style(f"  It hides nothing {'that could be checked' if listed.unchecked else 'now'}.", fg="green")
    yield from (f"  Not checked: {printable(reason)}" for reason in listed.unchecked[:_MOST_SHOWN])
