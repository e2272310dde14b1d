import pytest

from webhook._commands.kubectl_names import read_target
from webhook._model.kinds import CUSTOM_WORKLOADS, WORKLOADS
from webhook._report.report import CommandError

ALL = (*WORKLOADS, *CUSTOM_WORKLOADS)


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("deploy/web", "deployments.apps"),
        ("Deployment web", "deployments.apps"),
        ("deployment.apps/web", "deployments.apps"),
        ("deployments.v1.apps/web", "deployments.apps"),
        ("statefulset.apps/web", "statefulsets.apps"),
        ("statefulsets.apps.kruise.io/web", "statefulsets.apps.kruise.io"),
        ("job/web", "jobs.batch"),
        ("job.batch.volcano.sh web", "jobs.batch.volcano.sh"),
        ("ksvc/web", "services.serving.knative.dev"),
        ("po/web", "pods."),
    ],
)
def test_kubectls_spellings(typed, expected):
    kind, name = read_target(typed.split(), ALL)
    assert (f"{kind.plural}.{kind.group}", name) == (expected, "web")


@pytest.mark.parametrize("typed", ["service/web", "svc/web", "deploy.batch/web", "deploy/", "deploy/a deploy/b", "web"])
def test_what_names_no_one_workload_is_refused(typed):
    with pytest.raises(CommandError):
        read_target(typed.split(), ALL)
