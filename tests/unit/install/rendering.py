"""The chart as Helm renders it."""

import subprocess

import yaml

from testbed.manifests import CHART
from testbed.tools import program


def helm(*args, values, chart=CHART):
    command = [program("helm"), *args, chart, "--namespace=admission", "--kube-version=1.30.0", "--values=-"]
    return subprocess.run(command, input=yaml.safe_dump(values), capture_output=True, text=True, check=False)


def render(values, chart=CHART):
    done = helm("template", "willrun", values=values, chart=chart)
    assert done.returncode == 0, done.stderr
    documents = filter(None, yaml.safe_load_all(done.stdout))
    return [item for document in documents for item in document.get("items", [document])]


def of_kind(documents, *kinds):
    return [document for document in documents if document["kind"] in kinds]


def grants(documents, resource, group=""):
    """Each binding's (namespace, account, verb, name) for that resource; * stands for any."""
    roles = {(role["kind"], role["metadata"]["name"]): role for role in of_kind(documents, "Role", "ClusterRole")}
    return {
        (binding["metadata"].get("namespace", "*"), subject["name"], verb, name)
        for binding in of_kind(documents, "RoleBinding", "ClusterRoleBinding")
        for subject in binding["subjects"]
        for rule in roles[binding["roleRef"]["kind"], binding["roleRef"]["name"]]["rules"]
        if resource in rule["resources"] and group in rule["apiGroups"]
        for verb in rule["verbs"]
        for name in rule.get("resourceNames", ["*"])
    }
