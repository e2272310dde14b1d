from pathlib import Path

import pytest

from testbed import objects
from tests.unit.cli.invoke import run


@pytest.fixture(autouse=True)
def write(tmp_path, monkeypatch):
    """Writes text or objects to a file in the working directory, which is the test's own."""
    monkeypatch.chdir(tmp_path)

    def write(name, content):
        Path(name).parent.mkdir(exist_ok=True, parents=True)
        Path(name).write_text(content if isinstance(content, str) else objects.to_yaml(content))
        return name

    return write


@pytest.fixture
def check(write):
    """Offline, against the standard nodes and whatever is given as `state`."""

    def check(*args, state=(), **options):
        path = write(".state.yaml", [*objects.standard_nodes(), *state])
        return run("check", *args, "--offline", "--cluster-state", path, **options)

    return check
