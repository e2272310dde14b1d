import pytest

from testbed.objects import standard_nodes, to_yaml
from testbed.willrun import Willrun


@pytest.fixture(scope="session")
def state(tmp_path_factory):
    path = tmp_path_factory.mktemp("state") / "nodes.yaml"
    path.write_text(to_yaml(standard_nodes()))
    return path


@pytest.fixture(scope="session")
def server(state, tmp_path_factory):
    """Two workers, with a temporary folder of their own. They ask no registry."""
    policy = {"registries": [{"host": "docker.io", "skip": True}]}
    folder = tmp_path_factory.mktemp("server")
    with Willrun(cluster_state=state, policy=policy, workers=2, env={"TMPDIR": str(folder)}) as running:
        running.temporary = folder
        yield running
