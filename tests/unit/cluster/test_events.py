import queue

from webhook._cluster.events import Event, EventWriter


class FailsOnce:
    """As when a kubeconfig's credential plugin breaks, which is no ApiError."""

    def __init__(self):
        self.written = queue.Queue()
        self._has_failed = False

    def path(self, *_):
        return "/events"

    def request(self, method, path, body):
        if not self._has_failed:
            self._has_failed = True
            raise RuntimeError("the plugin broke")
        self.written.put(body["message"])


def test_the_writer_outlives_any_error_and_tries_that_event_again(caplog):
    api = FailsOnce()
    writer = EventWriter(api)
    first, second = (Event("shop", {"name": name, "uid": name}, "image-not-found", name) for name in ("a", "b"))

    writer.emit(first)
    writer.emit(second)
    assert api.written.get(timeout=10) == "b"
    writer.emit(first)

    assert api.written.get(timeout=10) == "a"
    assert "the plugin broke" in caplog.text
