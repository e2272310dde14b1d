import logging
import threading

from webhook._cluster import background


def test_a_thread_outlives_an_error_that_cannot_even_be_logged(monkeypatch):
    def fail(*_, **__):
        raise MemoryError

    monkeypatch.setattr(logging.getLogger(background.__name__), "exception", fail)
    steps, again = [], threading.Event()

    def step():
        steps.append(None)
        if len(steps) == 1:
            fail()
        again.set()
        threading.Event().wait()

    background.repeat("test", step, pause=0)

    assert again.wait(10)
