"""The routes."""

import time
from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIEnvironment

import orjson
from flask import Flask, Response
from prometheus_client import CONTENT_TYPE_LATEST
from werkzeug.exceptions import HTTPException

from webhook._server.hooks import Hook
from webhook._server.metrics import exposition
from webhook._server.reviews import MAX_BODY_BYTES, NotAReviewError, read_review, seconds_to_spend
from webhook._server.service import Service

_JSON, _TEXT = "application/json", "text/plain; charset=utf-8"
_HOOKS: dict[str, Hook] = {"/mutate": "mutate", "/validate": "validate"}


def create_app(service: Service) -> Flask:
    app = Flask("willrun", static_folder=None)

    @app.get("/healthz")
    def healthz() -> Response:
        return Response("ok\n", content_type=_TEXT)

    @app.get("/readyz")
    def readyz() -> Response:
        readiness = service.readiness()
        return Response(orjson.dumps(readiness), 200 if readiness["ready"] else 503, content_type=_JSON)

    @app.get("/metrics")
    def metrics() -> Response:
        service.update_gauges()
        return Response(exposition(), content_type=CONTENT_TYPE_LATEST)

    @app.errorhandler(HTTPException)
    def refuse(error: HTTPException) -> Response:
        return Response(f"{error.description}\n", error.code, content_type=_TEXT)

    routed = app.wsgi_app

    def answer_hooks(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        """Middleware, since Flask's routing and contexts would add about a fifth to every review."""
        if (hook := _HOOKS.get(environ["PATH_INFO"])) is None:
            return routed(environ, start_response)
        started = time.monotonic()
        outcome, status, body = _review(service, hook, environ, started)
        service.metrics.request(hook, outcome, time.monotonic() - started)
        content_type = _TEXT if outcome == "refused" else _JSON
        start_response(status, [("Content-Type", content_type), ("Content-Length", str(len(body)))])
        return [body]

    app.wsgi_app = answer_hooks  # type: ignore[method-assign]
    return app


def _review(service: Service, hook: Hook, environ: WSGIEnvironment, started: float) -> tuple[str, str, bytes]:
    """The outcome, the HTTP status and the body."""
    if environ["REQUEST_METHOD"] != "POST":
        return "refused", "405 Method Not Allowed", b"POST an AdmissionReview\n"
    stated = int(environ.get("CONTENT_LENGTH") or 0)
    # A chunked body states no length, so one byte past the limit is read to find out.
    body = b"" if stated > MAX_BODY_BYTES else environ["wsgi.input"].read(MAX_BODY_BYTES + 1)
    if max(len(body), stated) > MAX_BODY_BYTES:
        return "refused", "413 Content Too Large", f"the body is larger than {MAX_BODY_BYTES >> 20} MiB\n".encode()
    try:
        review = read_review(body)
    except NotAReviewError as error:
        return "refused", "400 Bad Request", f"{error}\n".encode()
    outcome, answer = service.hooks.answer(hook, review, started + seconds_to_spend(environ["QUERY_STRING"]))
    return outcome, "200 OK", answer
