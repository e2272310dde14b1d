from functools import partial

import pytest

from tests.unit.checks.storage.storage_cases import NODES


@pytest.fixture
def judge(judge):
    """On the nodes a1 and a2 in zone a, and b1 in zone b."""
    return partial(judge, nodes=NODES)
