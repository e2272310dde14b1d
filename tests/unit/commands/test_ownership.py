import pytest

from testbed import objects
from webhook._commands.ownership import as_in_template, ending, identity, parent
from webhook._model.edits import set_field
from webhook._model.findings import CheckId, Finding
from webhook._model.kinds import DEPLOYMENT
from webhook._model.workload import Workload


def test_a_knative_deployment_belongs_to_its_service():
    version = "serving.knative.dev/v1"
    service = {"apiVersion": version, "kind": "Service", "metadata": {"name": "web", "namespace": "shop", "uid": "1"}}
    made = objects.workload(
        "Deployment", "web-1", "app", namespace="shop", labels={"serving.knative.dev/service": "web"}
    )
    made["metadata"]["ownerReferences"] = [{"apiVersion": version, "kind": "Revision", "uid": "2", "controller": True}]
    assert parent(made) == identity(service)


@pytest.mark.parametrize(("kind", "expected"), [("JobSet", "Succeeded"), ("Rollout", None)])
def test_only_a_job_is_over_when_it_is_completed(kind, expected):
    assert ending({"kind": kind, "status": {"conditions": [{"type": "Completed", "status": "True"}]}}) == expected


def test_a_fix_names_the_templates_own_container_although_a_sidecar_came_before_it():
    deployment = Workload(DEPLOYMENT, objects.workload("Deployment", "web", "app"))
    pod, path = {"spec": {"containers": [{"name": "proxy"}, {"name": "app"}]}}, ("spec", "containers", 1, "image")
    moved = as_in_template(Finding(CheckId.IMAGE_NOT_FOUND, path, "", set_field(path, "app:2")), pod, deployment)
    assert moved.advice.startswith("Set spec.template.spec.containers[0].image: ")
