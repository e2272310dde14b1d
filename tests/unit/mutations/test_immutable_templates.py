"""An update of a Pod or a Job gets back what it dropped of ours, and keeps what its author changed."""

import pytest

from testbed.objects import image_of, pod_spec
from tests.cluster.rollouts import ARM, OWN, on_arm
from tests.unit.mutations.catalogue import HOST, NAME

LATER = {"key": "added-by-a-later-webhook", "operator": "Exists"}
NEW = {"key": "new", "operator": "Exists"}

pytestmark = pytest.mark.parametrize("kind", ["Pod", "Job"])


@pytest.fixture
def old(judge, images, kind):
    images.push(NAME)
    obj = judge(on_arm(kind, NAME, tolerations=[OWN]), images=images).stored
    pod_spec(obj)["tolerations"].append(LATER)
    return obj


@pytest.mark.parametrize(
    ("sent", "stored"),
    [
        ([OWN, LATER], [OWN, ARM, LATER]),
        ([OWN, NEW], [OWN, NEW, ARM]),
        ([OWN], [OWN, ARM]),
        ([LATER, ARM, OWN], [LATER, ARM, OWN]),
    ],
    ids=["in its old place", "one replaced", "one removed", "nothing dropped"],
)
def test_our_toleration_comes_back_and_the_others_are_as_sent(judge, kind, old, sent, stored):
    assert pod_spec(judge(on_arm(kind, NAME, tolerations=sent), old=old).stored)["tolerations"] == stored


def test_our_digest_comes_back_only_behind_the_tag_that_it_was_for(judge, kind, old):
    assert image_of(judge(on_arm(kind, NAME), old=old).stored) == image_of(old)
    for edited in (f"{HOST}/app:2", f"{NAME}@sha256:{'ab' * 32}"):
        assert image_of(judge(on_arm(kind, edited), old=old).stored) == edited
