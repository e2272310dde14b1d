"""The routes."""

import time

import orjson
from flask import Flask, Response, request
from prometheus_client import CONTENT_TYPE_LATEST
from werkzeug.exceptions import BadRequest, HTTPException, RequestEntityTooLarge

from webhook._server.hooks import Hook
from webhook._server.metrics import exposition
from webhook._server.reviews import MAX_BODY_BYTES, NotAReviewError, read_review, seconds_to_spend
from webhook._server.service import Service

_JSON = "application/json"


def create_app(service: Service) -> Flask:
    app = Flask("willrun", static_folder=None)

    def review(hook: Hook) -> Response:
        started = time.monotonic()
        try:
            received = read_review(_body())
        except NotAReviewError as error:
            service.metrics.request(hook, "refused", time.monotonic() - started)
            raise BadRequest(str(error)) from None
        outcome, body = service.hooks.answer(hook, received, started + seconds_to_spend(request.args.get("timeout")))
        service.metrics.request(hook, outcome, time.monotonic() - started)
        return Response(body, content_type=_JSON)

    @app.post("/mutate")
    def mutate() -> Response:
        return review("mutate")

    @app.post("/validate")
    def validate() -> Response:
        return review("validate")

    @app.get("/healthz")
    def healthz() -> Response:
        return Response("ok\n", mimetype="text/plain")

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
        return Response(f"{error.description}\n", error.code, mimetype="text/plain")

    return app


def _body() -> bytes:
    # A chunked body states no length, so one byte past the limit is read to find out.
    body = b"" if (request.content_length or 0) > MAX_BODY_BYTES else request.stream.read(MAX_BODY_BYTES + 1)
    if max(len(body), request.content_length or 0) > MAX_BODY_BYTES:
        raise RequestEntityTooLarge(f"the body is larger than {MAX_BODY_BYTES >> 20} MiB")
    return body
