"""What users script against. test_upgrade.py has the routes and the metrics, which take a server."""

import json
import shutil
from functools import reduce

import click
import pytest
import yaml

from testbed.manifests import CHART
from tests.compatibility.release import RELEASE, cut_to, fields, recorded
from tests.unit.cli.invoke import run
from tests.unit.install.rendering import render
from webhook._cli.main import main
from webhook._policy.parse import parse_policy

INTERFACE = recorded("interface.json")


@pytest.mark.parametrize("words", INTERFACE["commands"])
def test_a_command_takes_every_flag_and_needs_no_new_one(words):
    root = click.Context(main)
    command = reduce(lambda group, word: group.get_command(root, word), words.split(), main)
    today = {
        name: parameter
        for parameter in command.params
        for name in (parameter.opts if isinstance(parameter, click.Option) else [parameter.name.upper()])
    }
    released = INTERFACE["commands"][words]

    for name, was in released.items():
        assert was["takesValue"] != getattr(today[name], "is_flag", False), name
        assert set(was["choices"]) <= set(getattr(today[name].type, "choices", was["choices"])), name
    assert [name for name, parameter in today.items() if parameter.required and name not in released] == []


def test_every_check_is_explained_and_can_be_named_in_a_policy():
    checks = INTERFACE["checks"]
    policy = parse_policy(json.dumps({"checks": dict.fromkeys(checks, "warn"), "exemptions": [{"checks": checks}]}))

    assert list(policy.checks) == checks
    assert [check for check in checks if run("explain", check).exit_code] == []


def test_the_json_report_has_every_field(tmp_path):
    (tmp_path / "broken.yaml").write_text("apiVersion: v1\nkind: Pod\n\tmetadata: {}\n")
    inputs = [RELEASE / "workloads.yaml", tmp_path / "broken.yaml"]
    released = recorded("check.json")

    result = run("check", *inputs, "--cluster-state", RELEASE / "snapshot.json", "--offline", "--diff", "-o", "json")

    today = json.loads(result.stdout)
    pairs = [(released, today), (INTERFACE["error"], today["errors"][0])]
    pairs += [(released[part][0], entry) for part in ("findings", "changes") for entry in today[part]]
    assert [cut_to(fields(was), fields(now)) for was, now in pairs] == [fields(was) for was, _ in pairs]
    assert today["findings"]
    assert today["changes"]


def test_the_json_report_says_what_went_unchecked(tmp_path):
    """On a state with nodes and nothing else, the workloads' references cannot be looked up."""
    nodes = [item for item in recorded("snapshot.json")["items"] if item["kind"] == "Node"]
    (tmp_path / "nodes.json").write_text(json.dumps(nodes))

    result = run("check", RELEASE / "workloads.yaml", "--cluster-state", tmp_path, "--offline", "-o", "json")

    assert json.loads(result.stdout)["unchecked"][0].keys() >= {"kind", "namespace", "name", "file", "line", "reasons"}


@pytest.mark.parametrize("reuse_values", [False, True])
def test_every_chart_value_has_the_same_effect(tmp_path, reuse_values):
    chart = shutil.copytree(CHART, tmp_path / "willrun")
    if reuse_values:  # With that flag, `helm upgrade` takes the installed chart's defaults in place of the new one's.
        shutil.copy(RELEASE / "values-default.yaml", chart / "values.yaml")
    released = {identity(one): one for one in yaml.safe_load_all((RELEASE / "rendered.yaml").read_text())}

    today = render(yaml.safe_load((RELEASE / "values-every-option.yaml").read_text()), chart)

    assert cut_to(released, {identity(one): one for one in today}) == released
    assert "ClusterRoleBinding /willrun-rehearsal" in map(identity, today)


def test_a_values_file_with_every_default_and_every_policy_key_installs():
    values = yaml.safe_load((RELEASE / "values-default.yaml").read_text())
    policy = (RELEASE / "policy.yaml").read_text()

    today = {identity(one): one for one in render(values | {"policy": yaml.safe_load(policy)})}

    assert parse_policy(today["ConfigMap admission/willrun-policy"]["data"]["policy.yaml"]) == parse_policy(policy)


def identity(obj):
    return f"{obj['kind']} {obj['metadata'].get('namespace', '')}/{obj['metadata']['name']}"
