"""Each placement check reports its own fault, whichever of the others run."""

import pytest

from testbed.objects import ARCH, ZONE
from tests.unit.placement.building import (
    SPEC,
    Refusing,
    affinity,
    all_said,
    app,
    is_clean,
    mounting,
    spread,
    term,
    volume,
)
from webhook._model.kinds import NODE

FAULTS = {"no-matching-node", "untolerated-taint", "request-too-large", "impossible-spread", "volume-zone-conflict"}
FAULTY = mounting(
    "data", nodeSelector={"pool": "gpu", "rack": "7"}, requests={"cpu": "9"}, topologySpreadConstraints=spread("row")
)
FAR_AWAY = volume("data", term(f"{ZONE} In zone-z"))


def off(check):
    return {"checks": {check: "off"}}


def exempt(check):
    return {"exemptions": [{"namespaces": ["default"], "checks": [check]}]}


@pytest.mark.parametrize("policy", [off, exempt])
@pytest.mark.parametrize("check", sorted(FAULTS))
def test_with_one_check_left_out_the_other_faults_are_still_denied(judge, policy, check):
    assert judge(FAULTY, *FAR_AWAY, policy=policy(check)).actions == dict.fromkeys(FAULTS - {check}, "deny")


def test_a_contradiction_with_a_volume_hides_no_missing_label(judge):
    workload = mounting("data", nodeSelector={"rack": "7", ZONE: "zone-a"})
    assert judge(workload, *FAR_AWAY, policy=off("volume-zone-conflict")).actions == {"no-matching-node": "deny"}


@pytest.mark.parametrize(
    ("policy", "check"),
    [({}, "no-matching-node"), (off("no-matching-node"), "volume-zone-conflict"), (exempt("no-matching-node"), None)],
)
def test_an_unknown_placement_is_reported_once(judge, policy, check):
    (entry,) = judge(app(), cluster=Refusing(NODE), policy=policy).judgement.unchecked
    assert entry.subject == "placement"
    assert check in (None, entry.check)


def test_each_finding_has_its_own_part_of_the_fix(judge):
    workload = app("Job", nodeSelector={"pool": "gpu", "resources": "7"}, requests={"cpu": "9"})
    assert [fix for _, *fix in all_said(judge(workload))] == [
        [f"Add to {SPEC}.tolerations: {{key: dedicated, operator: Equal, value: gpu, effect: NoSchedule}}"],
        [f"Remove {SPEC}.nodeSelector.resources"],
        [f'Set {SPEC}.containers[0].resources.requests.cpu: "4"'],
    ]


def test_the_taints_of_other_nodes_prove_nothing_about_a_pool_that_cannot_be_seen(judge):
    workload = app(nodeSelector={"pool": "gpu"}, affinity=affinity(term("generation In next")))
    actions = judge(workload, policy={"capacity": "elastic"}).actions
    assert actions == {"no-matching-node": "warn", "untolerated-taint": "warn"}


def test_a_daemon_set_that_matches_no_node_has_no_other_fault(judge):
    assert is_clean(judge(app("DaemonSet", nodeSelector={"rack": "7"}, requests={"cpu": "9"})))
    assert judge(app("DaemonSet", affinity=affinity({}))).actions == {"no-matching-node": "warn"}


def test_the_order_in_which_a_selector_is_written_changes_nothing(judge):
    selector = {ZONE: "zone-c", ARCH: "arm64"}
    reverse = dict(reversed(selector.items()))
    assert all_said(judge(app(nodeSelector=selector))) == all_said(judge(app(nodeSelector=reverse)))
