import json

import pytest

from tests.unit.cli.invoke import findings

TEMPLATE = """\
    spec:
      containers: [{name: app, image: "127.0.0.1:1/app:1"}]
      nodeSelector: {pool: gpo}
"""
POLICY = "workloads: [{group: example.com, kind: Worker, resource: workers, templates: [%s], verbatim: true}]"


def custom(api_version, kind, field="template", template=TEMPLATE):
    return f"apiVersion: {api_version}\nkind: {kind}\nmetadata: {{name: shop}}\nspec:\n  {field}:\n{template}"


@pytest.mark.parametrize(
    ("api_version", "kind", "action"),
    [
        ("argoproj.io/v1alpha1", "Rollout", "deny"),
        ("v1", "ReplicationController", "deny"),
        ("serving.knative.dev/v1", "Service", "warn"),
    ],
)
def test_a_built_in_custom_kind_is_judged_in_its_namespace(check, api_version, kind, action):
    result = check("-", "-n", "shop", "-o", "json", stdin=custom(api_version, kind))
    assert findings(result, "action", "namespace", "path", "line") == [
        (action, "shop", "spec.template.spec.nodeSelector.pool", 8)
    ]


def test_each_template_of_the_policys_kind_has_its_own_path_and_line(check, write):
    roles = "".join(f"   {role}:\n{TEMPLATE}" for role in ("a", "b"))
    policy = write("policy.yaml", POLICY % "'spec.roles.*'")
    result = check("-", "-o", "json", "--policy", policy, stdin=custom("example.com/v1", "Worker", "roles", roles))
    assert findings(result, "path", "line") == [
        ("spec.roles.a.spec.nodeSelector.pool", 9),
        ("spec.roles.b.spec.nodeSelector.pool", 13),
    ]


def test_a_path_that_leads_nowhere_is_no_error_and_no_denial(check, write):
    policy = write("policy.yaml", POLICY % "spec.pod")
    result = check("-", "--policy", policy, stdin=custom("example.com/v1", "Worker"))
    assert ("has no Pod template at spec.pod" in result.stdout, result.stderr, result.exit_code) == (True, "", 0)


def test_an_operator_may_fill_in_the_image_and_take_fields_of_its_own(check):
    template = "    spec: {containers: [{name: app}]}\n  nodeSelector: {pool: gpo}\n"
    assert (
        findings(check("-", "-o", "json", stdin=custom("apps.openshift.io/v1", "DeploymentConfig", template=template)))
        == []
    )


def test_a_bad_quantity_in_a_custom_template_has_its_line(check):
    template = TEMPLATE + "      volumes: [{name: a, emptyDir: {sizeLimit: 1GB}}]\n"
    result = check("-", stdin=custom("argoproj.io/v1alpha1", "Rollout", template=template))
    assert result.stderr.startswith("Error: <stdin>:9: spec.template.spec.volumes[0].emptyDir.sizeLimit is invalid")


def test_kinds_that_hold_containers_and_were_passed_over_are_named(check):
    given = [custom("example.com/v1", "Worker")] * 2 + [custom("example.com/v1", "Queue", template="    size: 1\n")]
    result = check("-", "-o", "json", stdin="---\n".join([*given, custom("argoproj.io/v1alpha1", "Rollout")]))
    assert (
        "These hold containers and were not checked: 2 Worker (example.com/v1)."
        in json.loads(result.stdout)["notes"][0]
    )
    assert [check("-", *flags, stdin=given[0]).exit_code for flags in ((), ("--fail-on", "unchecked"))] == [0, 1]
