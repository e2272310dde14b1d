import pytest

from tests.unit.mutations.catalogue import Catalogue


@pytest.fixture
def images():
    return Catalogue()
