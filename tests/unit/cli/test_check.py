import json
from pathlib import Path

import pytest

from testbed import objects
from testbed.registry import Registry
from tests.unit.cli.invoke import findings, run

IMAGE = "127.0.0.1:1/app:1"
TRAINER = f"""\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: trainer
spec:
  selector:
    matchLabels: {{app: trainer}}
  template:
    metadata:
      labels: {{app: trainer}}
    spec:
      nodeSelector:
        pool: gpo
      containers:
        - name: app
          image: {IMAGE}
"""


def deployment(name="web", **fields):
    return objects.workload("Deployment", name, IMAGE, **fields)


def core(kind, name, namespace="default", **fields):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "namespace": namespace}, **fields}


def needing(secret):
    return deployment(container={"envFrom": [{"secretRef": {"name": secret}}]})


def test_a_denial_points_to_its_line_shows_the_fix_and_exits_1(check, write):
    result = check(write("app.yaml", TRAINER), "-n", "shop")
    heading, fact, fix, *_, summary = result.stdout.splitlines()
    assert heading == "app.yaml:13: deny: Deployment shop/trainer (spec.template.spec.nodeSelector.pool)"
    assert fact.startswith("  no-matching-node: nodeSelector pool=gpo matches none of the 8 nodes")
    assert "pool: gpu" in fix
    assert (summary, result.exit_code) == ("Checked 1 object: 1 denial, 0 warnings.", 1)


@pytest.mark.parametrize(
    ("options", "coloured"), [({"color": True}, True), ({}, False), ({"color": True, "env": {"NO_COLOR": "1"}}, False)]
)
def test_colour_is_for_terminals_that_want_it(check, options, coloured):
    assert ("\x1b[" in check("-", stdin=TRAINER, **options).stdout) is coloured


def test_a_name_cannot_steer_the_terminal(check):
    result = check("-", stdin=TRAINER.replace("name: trainer", r'name: "a\e]0;b\nc"'), color=True)
    assert r"default/a\x1b]0;b\nc" in result.stdout


@pytest.mark.parametrize(("fail_on", "on_warning", "on_denial"), [("deny", 0, 1), ("warn", 1, 1), ("never", 0, 0)])
def test_fail_on_sets_the_exit_status(check, write, fail_on, on_warning, on_denial):
    warned = check(write("a.yaml", needing("absent")), "--fail-on", fail_on, state=[core("Secret", "other")])
    assert (warned.exit_code, check("-", "--fail-on", fail_on, stdin=TRAINER).exit_code) == (on_warning, on_denial)


def test_the_object_is_judged_as_the_mutating_hook_would_leave_it(check, write):
    arm = deployment(nodeSelector={objects.ARCH: "arm64"}, container={"env": [{"name": "A", "value": "hunter2"}]})
    result = check(write("a.yaml", arm), "--diff")
    assert "@@ spec.template.spec.tolerations @@\n+ - key: kubernetes.io/arch\n" in result.stdout
    assert "hunter2" not in result.stdout
    assert result.exit_code == 0
    refused = check("a.yaml", "-o", "json", "--policy", write("policy.yaml", "tolerations: {allow: []}"))
    assert findings(refused) == [("untolerated-taint", "deny", "web")]


def test_outside_mode_enforce_nothing_is_denied(check, write):
    result = check("-", "-o", "json", "--policy", write("policy.yaml", "mode: warn"), stdin=TRAINER)
    assert (findings(result), result.exit_code) == ([("no-matching-node", "warn", "trainer")], 0)
    assert "With enforce, there would be 1 denial." in result.stdout


@pytest.mark.parametrize("order", [("a.yaml", "b.yaml"), ("b.yaml", "a.yaml")])
def test_objects_in_the_input_count_as_present_in_any_order(check, write, order):
    state = [core("Secret", "other", "shop")]
    write("a.yaml", needing("token"))
    write("b.yaml", core("Secret", "token", ""))
    assert findings(check("a.yaml", "-n", "shop", "-o", "json", state=state)) == [("missing-reference", "warn", "web")]
    assert findings(check(*order, "-n", "shop", "-o", "json", state=state)) == []


def test_one_secret_in_the_input_does_not_make_the_others_absent(check, write):
    result = check(write("a.yaml", [needing("token"), core("Secret", "other")]), "-o", "json")
    assert findings(result) == []
    assert json.loads(result.stdout)["unchecked"][0]["reasons"] == [
        "missing-reference: the cluster state has no secrets"
    ]


def test_a_claim_in_the_input_keeps_the_volume_that_it_is_bound_to(check, write):
    term = {"matchExpressions": [{"key": objects.ZONE, "operator": "In", "values": ["zone-a"]}]}
    volume = core("PersistentVolume", "disk", "", spec={"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}})
    bound = core("PersistentVolumeClaim", "data", spec={"volumeName": "disk"}, status={"phase": "Bound"})
    app = deployment(
        nodeSelector={objects.ZONE: "zone-b"},
        volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}],
    )
    manifest = write("a.yaml", [app, core("PersistentVolumeClaim", "data", spec={"accessModes": ["ReadWriteOnce"]})])
    assert findings(check(manifest, "-o", "json", state=[volume, bound])) == [("volume-zone-conflict", "deny", "web")]


def test_a_node_in_the_input_joins_the_clusters(check, write):
    assert check("-", write("node.yaml", objects.node("new", labels={"pool": "gpo"})), stdin=TRAINER).exit_code == 0


def test_with_no_cluster_it_runs_what_needs_none_and_says_what_it_left_out(write):
    manifest = write("a.yaml", objects.workload("Pod", "web", "127.0.0.1:1/App"))
    result = run("check", manifest, "--offline")
    assert "invalid-image-name:" in result.stdout
    assert "No cluster was asked (there is no usable kubeconfig)" in result.stdout
    assert "No registry was asked" in result.stdout
    assert result.exit_code == 1


def test_what_the_webhook_never_sees_is_said_to_be_unchecked(check):
    result = check("-", "-n", "kube-system", stdin=TRAINER)
    assert "Not checked (1 object): the webhook leaves kube-system alone" in result.stdout


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("apps/v1", "", "1: apiVersion is empty"),
        ("apps/v1", "extensions/v1beta1", "1: no cluster serves this; write apiVersion: apps/v1"),
        ("Deployment", "Deploymnet", "2: no cluster serves this; write apiVersion: apps/v1 and kind: Deployment"),
        ("Deployment", "deployment", "2: no cluster serves this"),
        ("  name: trainer", "name: trainer", "3: metadata has no fields under it"),
        ("      nodeSelector:\n        pool", "    nodeSelector:\n      pool", "12: nodeSelector belongs in"),
        (
            "          image",
            "          tolerations: []\n          image",
            "16: tolerations belongs in spec.template.spec",
        ),
        ("      containers:", "      container:", "11: spec.template.spec.containers is missing"),
        (IMAGE, "", "16: spec.template.spec.containers[0] has no image"),
        ("pool: gpo", "pool: yes", "13: spec.template.spec.nodeSelector.pool must be text; put it in quotes"),
        ("        pool", "\tpool", "13: this line is indented with a tab"),
        ("gpo", "$POOL", "13: this is an unrendered template or placeholder"),
        ("gpo", '"${POOL}"', "13: this is an unrendered template or placeholder"),
        ("pool: gpo", "$KEY: gpu", "13: this is an unrendered template or placeholder"),
        ("      containers", "      tolerations: [{key: $KEY}]\n      containers", "14: this is an unrendered"),
        ("  selector", "  replicas: $REPLICAS\n  selector", "6: this is an unrendered template or placeholder"),
        ("gpo", "{{ .Values.pool }}", "13: this is an unrendered template"),
        (IMAGE, '"app:{{ .Values.tag }}"', "16: this is an unrendered template"),
        (IMAGE, "app:${TAG}", "16: this is an unrendered template"),
    ],
)
def test_a_broken_file_gets_its_line_and_cause_and_the_others_are_still_checked(check, write, old, new, expected):
    write("deploy/a.yaml", TRAINER.replace(old, new))
    write("deploy/b.yaml", TRAINER)
    result = check("deploy")
    assert result.stderr.startswith(f"Error: deploy/a.yaml:{expected}")
    assert "deploy/b.yaml:13: deny" in result.stdout
    assert result.exit_code == 2


def test_a_missing_file_does_not_stop_the_others(check):
    result = check("absent.yaml", "-", stdin=TRAINER)
    assert "absent.yaml: cannot read it" in result.stderr
    assert ("<stdin>:13: deny" in result.stdout, result.exit_code) == (True, 2)


def test_a_broken_fact_in_the_input_gets_its_line(check, write):
    result = check(write("a.yaml", objects.node("new") | {"spec": {"taints": "none"}}))
    assert result.stderr.startswith("Error: a.yaml:1: Node new cannot be read: a field has the wrong type")


def test_powershells_utf_16_gives_the_same_result(check):
    Path("a.yaml").write_bytes(TRAINER.replace("\n", "\r\n").encode("utf-16"))
    assert findings(check("a.yaml", "-o", "json"), "check", "line") == [("no-matching-node", 13)]


def test_finding_no_workload_is_said_plainly(check, write):
    write("chart/values.yaml", "replicas: 2")
    result = check(
        "chart", write("a.yaml", [core(kind, "web") for kind in ("Service", "PodTemplate", "DeploymentConfig")])
    )
    assert result.stdout.splitlines() == [
        "Passed over what is not a Kubernetes object in chart/values.yaml.",
        "No workload was found: the input has 3 other objects.",
        "Nothing was checked.",
    ]
    assert result.exit_code == 0


def test_an_empty_pipe_is_an_error(check):
    result = check("-", stdin="")
    assert ("did the command before fail?" in result.stderr, result.exit_code) == (True, 2)


@pytest.mark.parametrize(
    ("flag", "content", "expected"),
    [
        ("--policy", "mdoe: warn", "given:1: mdoe: unknown key; did you mean mode?"),
        ("--kubeconfig", "a: [", "cannot use given"),
        ("--cluster-state", "a:\n\tb", "given:2: this line is indented with a tab"),
        ("--cluster-state", "apiVersion: willrun.dev/v2\nkind: Snapshot", "take it again, or upgrade willrun"),
    ],
)
def test_a_source_that_cannot_be_used_exits_2(write, flag, content, expected):
    result = run("check", "-", "--offline", flag, write("given", content), stdin=TRAINER)
    assert (expected in result.stderr, result.exit_code) == (True, 2)


def test_each_image_is_asked_for_once(write, registry, image):
    manifests = [objects.workload("Deployment", f"web-{number}", image.name) for number in range(20)]
    policy = write("policy.yaml", json.dumps({"registries": [registry.policy_entry]}))
    before = len(registry.requests(image.repository))
    result = run("check", write("a.yaml", manifests), "--policy", policy, "-o", "json")
    assert len(json.loads(result.stdout)["changes"]) == 20
    assert sum(f"/manifests/{image.tag}" in line for line in registry.requests(image.repository)[before:]) <= 2


def test_only_a_policy_that_the_user_names_may_run_a_program(write, tmp_path):
    with Registry(login=("user", "password")) as private:
        provider = {"command": "/bin/sh", "args": ["-c", f"touch {tmp_path}/ran"]}
        policy = json.dumps({"registries": [private.policy_entry | {"credentialProvider": provider}]})
        state = write("state.yaml", core("ConfigMap", "willrun-policy", "willrun-system", data={"policy.yaml": policy}))
        manifest = write("a.yaml", objects.workload("Pod", "web", private.push().name))
        assert "image-unauthorized" in run("check", manifest, "--cluster-state", state).stdout
        assert not Path("ran").exists()
        run("check", manifest, "--cluster-state", state, "--policy", state)
        assert Path("ran").exists()


def test_each_object_has_the_mode_of_its_namespace(check, write):
    policy = write("policy.yaml", "mode: warn\noverrides: [{namespaces: [prod], mode: enforce}]")
    both = "---\n".join(
        TRAINER.replace("  name: trainer", f"  name: a\n  namespace: {name}") for name in ("prod", "dev")
    )
    result = check("-", "-o", "json", "--policy", policy, stdin=both)
    assert findings(result, "namespace", "action", "enforced") == [("prod", "deny", "deny"), ("dev", "warn", "deny")]
    assert "The policy's mode is warn in dev. With enforce, there would be 1 more denial." in result.stdout
    assert result.exit_code == 1


def test_fail_on_unchecked_fails_on_a_denial_or_an_unknown_and_not_on_a_warning_or_a_skip(check, write):
    def status(*args, **options):
        return check(*args, "--fail-on", "unchecked", **options).exit_code

    write("a.yaml", needing("token"))
    assert (status("a.yaml"), check("a.yaml").exit_code) == (1, 0)
    assert status("a.yaml", state=[core("Secret", "other")]) == 0
    assert (status("-", stdin=TRAINER), status("-", "-n", "kube-system", stdin=TRAINER)) == (1, 0)


def test_a_dollar_in_a_command_is_no_placeholder(check, write):
    script = {"args": ["echo $HOME ${A} $(B) {{c}}"], "env": [{"name": "A", "value": "$(B)"}]}
    assert findings(check(write("a.yaml", deployment(container=script)), "-o", "json")) == []


def test_a_key_written_twice_is_a_note_and_the_last_one_is_judged(check):
    result = check("-", stdin=TRAINER.replace("pool: gpo", "pool: general\n        pool: gpo"))
    assert "<stdin>:14: the key 'pool' appears twice, which drops the first" in result.stdout
    assert ("<stdin>:14: deny" in result.stdout, result.stderr, result.exit_code) == (True, "", 1)


@pytest.mark.parametrize("content", ["", "\n", "# Source: x\n---\n", "Error: no chart\n", "replicas: 2", "[]"])
def test_a_named_file_or_a_pipe_with_no_object_is_an_error(check, write, content):
    beside = check(write("out.yaml", content), write("sound.yaml", deployment()))
    assert (beside.stderr.startswith("Error: out.yaml: it "), beside.exit_code) == (True, 2)
    assert check("-", stdin=content).exit_code == 2
    assert check(Path(write("folder/out.yaml", content)).parent).exit_code == 2


def test_errors_with_one_cause_are_folded_and_the_last_line_has_denials_and_errors(check, write):
    for name in "abcdefg":
        write(f"deploy/{name}.yaml", TRAINER.replace("gpo", "$POOL"))
    result = check("deploy", "-", stdin=TRAINER)
    (error,) = result.stderr.splitlines()
    assert error.endswith("(6 more times: deploy/b.yaml:13, deploy/c.yaml:13, deploy/d.yaml:13 and 3 more)")
    assert result.stdout.endswith("Checked 1 object: 1 denial, 0 warnings, and 7 errors in the input.\n")


@pytest.mark.parametrize(
    "secret",
    [
        "apiVersion: v1\ndata:\n\ta: b\nkind: Secret\nmetadata:\n  name: token\n",
        "apiVersion: v1\nkind: secret\nmetadata: {name: token}\n",
        "apiVersion: v1\nkind: Secret\nmetadata:\nname: token\n",
        "apiVersion: v1\nkind: SecretList\nitems: [{metadata: {name: token, labels: {a: 1}}}]\n",
    ],
)
def test_an_object_that_could_not_be_read_is_unknown_and_not_missing(check, write, secret):
    lost = objects.workload("Pod", "lost", IMAGE, container={"envFrom": [{"secretRef": {"name": "absent"}}]})
    manifest = write("a.yaml", f"{secret}---\n{objects.to_yaml([needing('token'), lost])}")
    printed = json.loads(check(manifest, "-o", "json", state=[core("Secret", "other")]).stdout)
    assert [finding["name"] for finding in printed["findings"]] == ["lost"]
    assert printed["unchecked"][0]["reasons"] == ["missing-reference: Secret token in the input could not be read"]


def test_a_slip_in_the_kind_of_a_state_file_is_named_and_leads_to_no_denial(check):
    result = check("-", stdin=TRAINER, state=[objects.node("new", labels={"pool": "gpo"}) | {"kind": "node"}])
    assert "no cluster serves this; write apiVersion: v1 and kind: Node" in result.stderr
    assert ("no findings" in result.stdout, result.exit_code) == (True, 2)


def test_a_slip_in_the_allow_annotation_is_a_note(check):
    manifest = TRAINER.replace(
        "  name: trainer", "  name: trainer\n  annotations: {willrun.dev/allow: no-matchng-node}"
    )
    result = check("-", stdin=manifest)
    assert "\nDeployment default/trainer: willrun.dev/allow names no-matchng-node" in result.stdout
    assert result.exit_code == 1


def test_a_crash_in_a_check_exits_2(check, monkeypatch, crashes):
    monkeypatch.setattr("webhook._facts.facts.Facts.get", lambda *_, **__: 1 / 0)
    result = check("-", stdin=objects.to_yaml(needing("token")))
    assert ("<stdin>:1: a bug in willrun cut its checks short" in result.stderr, result.exit_code) == (True, 2)
