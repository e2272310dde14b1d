"""Results for a script. docs/cli.md describes the fields."""

import json

from webhook._model.objects import Json, Path, dotted
from webhook._scan.results import Judged, Results


def render(results: Results) -> str:
    report = {
        "findings": [
            {
                "check": verdict.finding.check,
                "action": verdict.action,
                **_where(judged, verdict.finding.path),
                "path": dotted(verdict.finding.path),
                "message": verdict.finding.message,
                "fix": verdict.finding.fix,
            }
            for judged, verdict in results.verdicts()
        ],
        "changes": [
            {**_where(judged), "changes": judged.changes, **({"diff": judged.diff} if judged.diff else {})}
            for judged in results.judged
            if judged.changes or judged.diff
        ],
        "unchecked": [{**_where(judged), "reasons": judged.unchecked} for judged in results.judged if judged.unchecked],
        "errors": [
            *({"file": error.source, "line": error.line, "message": error.cause} for error in results.errors),
            *({"message": failure} for failure in results.failures),
        ],
        "notes": results.notes,
        "summary": {"checked": len(results.judged), "deny": results.count("deny"), "warn": results.count("warn")},
    }
    return json.dumps(report, indent=2)


def _where(judged: Judged, path: Path = ()) -> Json:
    subject, place = judged.subject, judged.place(path)
    identity = {"kind": subject.kind, "namespace": subject.namespace, "name": subject.name}
    return {**identity, "file": place[0], "line": place[1]} if place else identity
