import pytest

from testbed.control_plane import ControlPlane


@pytest.fixture(scope="module")
def bare_control_plane():
    """The module's own, with no nodes, no CRDs and no willrun."""
    with ControlPlane() as running:
        yield running
