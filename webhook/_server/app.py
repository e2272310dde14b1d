"""The Flask application. It is whole by itself, under any WSGI server."""

import time

import orjson
from flask import Flask, Response, abort, request
from prometheus_client import CONTENT_TYPE_LATEST
from werkzeug.exceptions import HTTPException, MethodNotAllowed

from webhook._facts.waiting import run_blocking
from webhook._server.answering import ARRIVED, HOOKS, JSON, TEXT, Reply, answer, refuse
from webhook._server.hooks import Hook
from webhook._server.metrics import exposition
from webhook._server.reviews import MAX_BODY_BYTES
from webhook._server.service import Service


def create_app(service: Service) -> Flask:
    app = Flask("willrun", static_folder=None)
    app.config["PROVIDE_AUTOMATIC_OPTIONS"] = False

    def review(hook: Hook) -> Response:
        arrived = _arrived()
        return _response(run_blocking(answer(service, hook, _body(), request.query_string.decode("latin-1"), arrived)))

    @app.post("/mutate")
    def mutate() -> Response:
        return review("mutate")

    @app.post("/validate")
    def validate() -> Response:
        return review("validate")

    @app.get("/healthz")
    def healthz() -> Response:
        return Response("ok\n", content_type=TEXT)

    @app.get("/readyz")
    def readyz() -> Response:
        readiness = service.readiness()
        return Response(orjson.dumps(readiness), 200 if readiness["ready"] else 503, content_type=JSON)

    @app.get("/metrics")
    def metrics() -> Response:
        service.update_gauges()
        return Response(exposition(), content_type=CONTENT_TYPE_LATEST)

    @app.errorhandler(HTTPException)
    def explain(error: HTTPException) -> Response:
        hook = HOOKS.get(request.path)
        why = "POST an AdmissionReview" if hook and isinstance(error, MethodNotAllowed) else str(error.description)
        return _response(refuse(service, hook, error.code or 500, why, _arrived()))

    return app


def _arrived() -> float:
    return request.environ.get(ARRIVED) or time.monotonic()


def _body() -> bytes:
    # A chunked body states no length, so one byte past the limit is read to find out.
    request.max_content_length = MAX_BODY_BYTES + 1
    if (request.content_length or 0) > MAX_BODY_BYTES or len(request.get_data()) > MAX_BODY_BYTES:
        abort(413, f"the body is larger than {MAX_BODY_BYTES >> 20} MiB")
    return request.get_data()


def _response(reply: Reply) -> Response:
    return Response(reply.body, reply.status, content_type=reply.content_type)
