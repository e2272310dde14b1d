import json
import textwrap
from datetime import UTC, date, datetime

import pytest

from webhook._certs.issuing import issue
from webhook._certs.pem_files import write_files
from webhook._policy.parse import PolicyError, parse_policy, read_policy
from webhook._policy.schema import Policy


def refusal(text):
    with pytest.raises(PolicyError) as raised:
        parse_policy(text)
    return str(raised.value)


def config_map(policy, name="willrun-policy"):
    header = f"apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\ndata:\n  policy.yaml: |\n"
    return header + textwrap.indent(policy, "    ") + "\n"


@pytest.mark.parametrize(
    "text",
    ["", "# nothing\n", "---\n", "{}", "version: 1", "checks:\ntolerations:\n  allow:\nexemptions:\n", config_map("")],
)
def test_what_is_empty_means_the_defaults(text):
    assert parse_policy(text) == Policy()


@pytest.mark.parametrize("off", ["off", '"off"', "Off", "false"])
def test_off_needs_no_quotes(off):
    assert parse_policy(f"checks: {{stale-digest: {off}}}").checks == {"stale-digest": "off"}


@pytest.mark.parametrize(("text", "pin"), [("false", False), ("no", False), ("off", False), ("True", True)])
def test_flags_are_read_as_yaml_booleans(text, pin):
    assert parse_policy(f"digests: {{pin: {text}}}").digests.pin is pin


def test_unquoted_numbers_and_booleans_stay_as_written_where_text_is_meant():
    (pool,) = parse_policy("""
        nodePools:
        - name: 2027
          labels: {version: 1.10, spot: true, country: no, rack: 010, empty: }
          taints: [{key: gpu, value: true, effect: NoSchedule}]
          allocatable: {cpu: 8, memory: 1e9}
    """).node_pools
    assert pool.name == "2027"
    assert pool.labels == {"version": "1.10", "spot": "true", "country": "no", "rack": "010", "empty": ""}
    assert pool.taints[0].value == "true"
    assert pool.allocatable == {"cpu": "8", "memory": "1e9"}


@pytest.mark.parametrize("until", ["2027-06-30", '"2027-06-30"', "2027-06-30T00:00:00Z"])
def test_dates_may_be_quoted_or_not(until):
    assert parse_policy(f"exemptions: [{{names: [a], until: {until}}}]").exemptions[0].until == date(2027, 6, 30)


def test_json_and_utf_16_give_the_same_policy():
    policy = {"version": 1, "digests": {"pin": False}, "nodePools": [{"name": "a", "allocatable": {"cpu": 8}}]}
    expected = parse_policy("digests: {pin: false}\nnodePools: [{name: a, allocatable: {cpu: '8'}}]")
    assert parse_policy(json.dumps(policy, indent="\t").encode("utf-16")) == expected


def test_the_config_map_is_found_among_other_manifests():
    manifests = ["apiVersion: v1\nkind: Namespace\n", config_map("mode: audit", "other"), config_map("mode: warn")]
    assert parse_policy("---\n".join(manifests)).mode == "warn"


def test_a_ca_is_accepted(tmp_path):
    write_files(issue(["localhost"], datetime.now(UTC)), tmp_path)
    pem = (tmp_path / "ca.crt").read_text()
    assert parse_policy(json.dumps({"registries": [{"host": "a.test", "ca": pem}]})).registries[0].ca == pem


@pytest.mark.parametrize("host", ["127.0.0.1:5000", "*.azurecr.io", "[::1]:5000", "localhost"])
def test_hosts_are_accepted_as_images_spell_them(host):
    assert parse_policy(f"registries: [{{host: '{host}'}}]").registries[0].host == host


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("version: 1\nmdoe: warn", "2: mdoe: unknown key; did you mean mode?"),
        ("tolerations:\n  alow:", "2: tolerations.alow: unknown key; did you mean allow?"),
        ("node_pools: []", "1: node_pools: unknown key; did you mean nodePools?"),
        ("digests: {zzz: 1}", "1: digests.zzz: unknown key; use one of: pin"),
        (
            "registries:\n- host: a\n  plainHttp: true",
            "3: registries[0].plainHttp: unknown key; did you mean plainHTTP?",
        ),
        ("exemptions:\n- namespace: [a]", "2: exemptions[0].namespace: unknown key; did you mean namespaces?"),
        ("checks:\n  missing-ref: deny", "'missing-ref' is not a check; did you mean missing-reference?"),
        ("exemptions: [{checks: [stale_digest]}]", "'stale_digest' is not a check; did you mean stale-digest?"),
        ("mode: Enforce", "1: mode: 'Enforce' is not allowed; did you mean enforce?"),
        ("checks: {stale-digest: on}", "'on' is not allowed; use one of: auto, deny, warn, off"),
        ("version: 2", "1: version: '2' is not allowed; use one of: 1"),
        ('digests:\n  pin: "maybe"', "2: digests.pin: must be true or false"),
        ("digests: false", "1: digests: must be a mapping, not a single value"),
        ("tolerations: {allow: os}", "1: tolerations.allow: must be a list, as in [a, b], not a single value"),
        ("nodePools: [{labels: {}}]", "1: nodePools[0].name: is required"),
        ("nodePools: [{name: a, allocatable: {memory: 32GB}}]", "allocatable.memory: '32GB' is not a quantity"),
        ("platforms: {emulated: [amd64]}", "must be os/architecture"),
        ("registries: [{host: 'https://a.test'}]", "registries[0].host: must have no scheme"),
        ("registries: [{host: a.test/team}]", "registries[0].host: must be host or host:port"),
        ("registries: [{host: a, mirrors: ['http://b']}]", "registries[0].mirrors[0]: must have no scheme"),
        ("registries: [{host: a, ca: /etc/ca.crt}]", "registries[0].ca: must be PEM certificates"),
        ("exemptions: [{names: [a], until: 06/07/2027}]", "until: must be a date written as year-month-day"),
        ("exemptions: [{names: [a], until: 2027-02-30}]", "until: must be a date written as year-month-day"),
        ("exemptions: [{}]", "exemptions[0]: sets nothing to match"),
        ("exemptions: [{until: 2027-06-30}]", "exemptions[0]: sets nothing to match"),
        ("exemptions: [{namespaces: [], checks: [stale-digest]}]", "exemptions[0]: sets nothing to match"),
        ("mode: warn\nmode: audit", "2: the key 'mode' appears twice"),
        ("checks:\n\tstale-digest: off", "2: this line is indented with a tab"),
        ("mode: warn\n---\nmode: audit", "3: a policy is one document"),
        ("- mode: warn", "1: the policy: must be a mapping, not a list"),
        ("apiVersion: v1\nkind: Pod", "2: this is neither a policy nor the ConfigMap willrun-policy"),
        ("kind: ConfigMap\ndata: {policy.yml: ''}", "2: the ConfigMap has no key policy.yaml"),
        (config_map("version: 1\nmdoe: warn"), "8: mdoe: unknown key"),
    ],
)
def test_a_refusal_names_the_key_its_line_and_the_way_out(text, expected):
    assert expected in refusal(text)


def test_every_problem_is_listed_in_the_order_of_the_file():
    assert [line.split(": ")[:2] for line in refusal("zzz: 1\ntarget: x\nmode: y").splitlines()] == [
        ["policy:1", "zzz"],
        ["policy:2", "target"],
        ["policy:3", "mode"],
    ]


def test_a_providers_environment_is_never_quoted():
    assert "hunter2" not in refusal("registries: [{host: a, credentialProvider: {command: a, env: TOKEN=hunter2}}]")


def test_a_missing_file_is_a_policy_error(tmp_path):
    with pytest.raises(PolicyError, match="cannot read it"):
        read_policy(tmp_path / "absent")
