"""One JSON object a line, on standard error."""

import logging
import sys
from datetime import UTC, datetime

import orjson

from webhook._engine.decisions import Judgement, Mutation
from webhook._model.request import Request


class JsonHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        fields: dict[str, object] = (
            {"exception": logging.Formatter().formatException(record.exc_info)} if record.exc_info else {}
        )
        _write(record.levelname.lower(), record.getMessage(), {"logger": record.name, **fields})


def log_decision(uid: str, request: Request, decision: Mutation | Judgement, outcome: str, **details: object) -> None:
    subject = decision.subject
    fields: dict[str, object] = {
        "uid": uid,
        "hook": "mutate" if isinstance(decision, Mutation) else "validate",
        "operation": request.operation,
        "kind": subject.kind,
        "namespace": subject.namespace,
        "name": subject.name,
        "user": request.username,
        "dryRun": request.dry_run,
        "mode": decision.policy.mode,
        "outcome": outcome,
    }
    _write("info", "decision", fields | {name: detail for name, detail in details.items() if detail})


def _write(level: str, message: str, fields: dict[str, object]) -> None:
    line = {"time": datetime.now(UTC), "level": level, "message": message.encode(errors="replace").decode(), **fields}
    # One write, so that the lines of several workers do not interleave.
    sys.stderr.buffer.write(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE | orjson.OPT_UTC_Z))
    sys.stderr.buffer.flush()
