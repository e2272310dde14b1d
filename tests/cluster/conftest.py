"""Each pytest worker shares one control plane and one willrun among its tests; each test has its own namespace."""

import pytest

from testbed.control_plane import ControlPlane
from testbed.standard import furnish
from testbed.willrun import Willrun


@pytest.fixture(scope="module")
def bare_control_plane():
    """The module's own, with no nodes, no CRDs and no willrun. For tests that change the whole cluster."""
    with ControlPlane() as running:
        yield running


@pytest.fixture(scope="session")
def control_plane():
    """With `objects.standard_nodes()` and the Secrets Store CSI driver's objects. Leave those as they are."""
    with ControlPlane() as running:
        furnish(running.cluster)
        yield running


@pytest.fixture(scope="session")
def willrun(control_plane, registry):
    with Willrun(control_plane.cluster, policy={"registries": [registry.policy_entry]}) as running:
        running.register()
        yield running


@pytest.fixture
def new_namespace(control_plane):
    """Call it for each further namespace that a test needs; it takes a name and labels, both optional."""
    created = []

    def create(name="", labels=None):
        created.append(control_plane.cluster.create_namespace(name, labels))
        return created[-1]

    yield create
    for name in created:
        control_plane.cluster.delete_namespace(name)


@pytest.fixture
def namespace(new_namespace):
    return new_namespace()


@pytest.fixture
def cluster(willrun, namespace):
    """An administrator's client that defaults to the test's namespace, with willrun registered."""
    logged = len(willrun.log)
    yield willrun.cluster.in_namespace(namespace)
    print(willrun.log[logged:])  # pytest shows it when the test has failed.
    assert "Traceback" not in willrun.log[logged:], "willrun crashed"


@pytest.fixture
def policy(willrun, registry):
    """Call it with the keys to set, as in `policy(mode="warn")`, for the rest of the test.

    The shared registry stays listed, after any `registries` given.
    """

    def set_policy(keys=None, /, **more):
        keys = {**(keys or {}), **more}
        registries = list(keys.get("registries", []))
        if all(entry["host"] != registry.host for entry in registries):
            registries.append(registry.policy_entry)
        willrun.set_policy(keys | {"registries": registries})

    yield set_policy
    set_policy()


@pytest.fixture
def without_willrun(willrun):
    """Inside `with without_willrun():` the API server does not call it."""
    return willrun.unregistered
