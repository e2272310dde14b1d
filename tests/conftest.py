import pytest

from testbed.registry import Registry


@pytest.fixture(scope="session")
def registry():
    """Anonymous, over plain HTTP. A test that stops a registry starts one of its own."""
    with Registry() as running:
        yield running


@pytest.fixture
def image(registry):
    """Freshly pushed to a repository of its own, for linux/amd64 and linux/arm64."""
    return registry.push()
