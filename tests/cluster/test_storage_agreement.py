"""100 generated cases, put to willrun and to the real controllers. `make storage-agreement` runs 5,000."""

import pytest

from testbed.storage_agreement.hearings import hear_all
from testbed.storage_agreement.score import Score


@pytest.fixture(scope="module")
def score():
    return Score(hear_all(seed=1, count=100))


def test_willrun_agrees_with_the_scheduler_and_the_volume_controller(score):
    assert score.failures() == {}


def test_the_cases_reach_both_outcomes_a_denial_and_an_edit(score):
    assert min(len(score.sound), len(score.faulty)) >= 20
    assert score.findings().keys() >= {("unbindable-claim", "deny"), ("volume-zone-conflict", "deny")}
    assert score.fixed
