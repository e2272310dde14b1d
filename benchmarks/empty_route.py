"""The floor: a Flask route that does nothing, on willrun's own gunicorn settings."""

import sys

from flask import Flask

from testbed.processes import LOOPBACK
from webhook._server.runner import Server, gunicorn_settings

app = Flask(__name__)


@app.post("/validate")
def validate() -> str:
    return "{}"


if __name__ == "__main__":
    port, workers, cert, key = sys.argv[1:]
    Server(gunicorn_settings(LOOPBACK, int(port), int(workers)) | {"certfile": cert, "keyfile": key}, lambda: app).run()
