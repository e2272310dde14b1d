"""What the release stored opens whole. test_upgrade.py has the mutations record at work in a cluster."""

import json
from datetime import datetime

from tests.compatibility.release import RELEASE, cut_to, recorded
from tests.unit.cli.invoke import run
from webhook._certs.rotation import State
from webhook._mutations import record
from webhook._policy.parse import read_policy


def test_a_policy_means_what_it_meant():
    released = recorded("policy-as-read.json")

    today = read_policy(RELEASE / "policy.yaml").model_dump(mode="json", by_alias=True)

    assert cut_to(released, today) == released


def test_a_snapshot_gives_the_same_verdicts():
    """What later snapshots hold, such as a class's provisioner, is unknown in this one, and so is no finding."""

    def verdicts(report):
        found = [(one["name"], one["check"], one["action"], one["path"], one["line"]) for one in report["findings"]]
        return found, [one["name"] for one in report["changes"]], report["errors"], report["summary"]["checked"]

    flags = ["--cluster-state", RELEASE / "snapshot.json", "--offline", "-o", "json"]
    result = run("check", RELEASE / "workloads.yaml", *flags)

    assert verdicts(json.loads(result.stdout)) == verdicts(recorded("check.json"))
    assert result.exit_code == 1


def test_a_mutations_record_is_written_back_to_the_byte():
    """Any other byte would change the template, and so start a rollout."""
    annotations = recorded("deployment.json")["stored"]["spec"]["template"]["metadata"]["annotations"]
    text = annotations["willrun.dev/mutations"].replace("DIGEST", "sha256:" + "0" * 64)

    assert record.decode({"willrun.dev/mutations": text}).encode() == text


def test_a_certificate_secret_keeps_both_pairs_and_both_authorities():
    secret = recorded("secret.json")
    written = datetime.fromisoformat(secret["metadata"]["creationTimestamp"])

    state = State.decode(secret["data"], "willrun.willrun-system.svc", written)

    assert state.encode() == secret["data"]
