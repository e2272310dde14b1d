"""An upgrade of the image alone: today's server, under the release's rights and webhook configurations."""

import json

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from testbed import objects
from testbed.control_plane import ControlPlane
from testbed.manifests import MANIFESTS
from testbed.standard import furnish
from testbed.willrun import Willrun
from tests.compatibility.release import RELEASE, cut_to, fields, recorded
from tests.unit.cli.invoke import findings, run

INTERFACE = recorded("interface.json")


class UnderReleasedManifests(Willrun):
    def _shipped(self, *files):
        texts = ((RELEASE / "manifests" / file).read_text() for file in files)
        return [document for text in texts for document in yaml.safe_load_all(text) if document]


@pytest.fixture(scope="module")
def willrun(registry):
    with ControlPlane() as control_plane:
        furnish(control_plane.cluster)
        with UnderReleasedManifests(control_plane.cluster, policy={"registries": [registry.policy_entry]}) as running:
            running.register()
            yield running


@pytest.fixture
def cluster(willrun):
    return willrun.cluster.in_namespace(willrun.cluster.create_namespace())


def events(cluster):
    return [event["message"] for event in cluster.items("Event", fields="source=willrun")]


def test_an_ordinary_apply_says_only_what_it_said_before(willrun, cluster, image):
    unknowns = willrun.metric("willrun_unknowns_total")
    pinned = f"willrun pinned {image.pinned}"

    for kind in ("Deployment", "StatefulSet", "DaemonSet", "Job", "Pod"):
        assert cluster.apply(objects.workload(kind, kind.lower(), image.name)).warnings == [pinned]

    cluster.wait_for(lambda: sum("nodeName" in pod["spec"] for pod in cluster.items("Pod")) == 7, "every Pod's node")
    assert events(cluster) == []
    assert willrun.metric("willrun_unknowns_total") == unknowns


def test_a_proven_fault_is_still_denied(cluster, image):
    gpu = cluster.apply(objects.workload("Deployment", "gpu", image.name, nodeSelector={"pool": "gpu"}), check=False)
    typo = cluster.apply(objects.workload("Deployment", "typo", image.name + "-typo"), check=False)

    assert (gpu.code, "untolerated-taint" in gpu.stderr) == (1, True)
    assert (typo.code, "image-not-found" in typo.stderr) == (1, True)


def test_a_workload_that_the_release_stored_gets_no_rollout_from_the_same_manifest(willrun, cluster, registry, image):
    text = (RELEASE / "deployment.json").read_text().replace("IMAGE", image.name)
    deployment = json.loads(text.replace("DIGEST", image.pinned.partition("@")[2]))
    with willrun.unregistered():
        stored = cluster.create(deployment["stored"])
    registry.move_tag(image)

    cluster.apply(deployment["submitted"])
    cluster.kubectl("replace", "-f", "-", stdin=deployment["submitted"])

    assert objects.template(cluster.get("Deployment", "web")) == objects.template(stored)
    assert len(cluster.wait_for(lambda: cluster.items("ReplicaSet"))) == 1


@pytest.fixture
def right_to_rehearse(willrun):
    """As when the rights are upgraded and the webhook configurations are not."""
    documents = yaml.safe_load_all((MANIFESTS / "rbac.yaml").read_text())
    right = [document for document in documents if document["metadata"]["name"] == "willrun-rehearsal"]
    willrun.cluster.apply(right)
    yield
    willrun.cluster.delete("ClusterRole", "willrun-rehearsal")


def test_hooks_that_are_sent_a_rehearsal_pass_over_it(willrun, cluster, image, right_to_rehearse):
    def counts():
        """How often a hook passed over a rehearsal, and then what the hooks found and changed."""
        names = ("willrun_findings_total", "willrun_enforced_findings_total", "willrun_mutations_total")
        return willrun.metric("willrun_requests_total", outcome="rehearsal"), *map(willrun.metric, names)

    def added_by(act):
        before = counts()
        act()
        return [after - was for was, after in zip(before, counts(), strict=True)]

    # It has a finding, and no real Pod.
    nightly = objects.workload("CronJob", "nightly", image.name, container={"envFrom": [{"secretRef": {"name": "a"}}]})
    check = ["check", "-", "--kubeconfig", cluster.kubeconfig, "-o", "json"]

    assert added_by(lambda: cluster.create(nightly)) == [2, 1, 1, 0]
    cluster.delete("CronJob", "nightly")
    reported = []
    assert added_by(lambda: reported.extend(findings(run(*check, stdin=objects.to_yaml(nightly))))) == [2, 0, 0, 0]
    assert reported == [("missing-reference", "warn", "nightly")]
    assert events(cluster) == []
    assert cluster.items("Pod") == []


def test_every_route_and_metric_is_served(willrun, cluster, image):
    cluster.apply(objects.workload("Deployment", "gpu", image.name, nodeSelector={"pool": "gpu"}), check=False)
    cluster.dry_run(objects.workload("Deployment", "unchecked", f"127.0.0.1:{willrun.port}/app:1"))

    families = text_string_to_metric_families(willrun.get("/metrics").data.decode())
    labels = {sample.name: sorted(sample.labels) for family in families for sample in family.samples}
    assert cut_to(INTERFACE["metrics"], labels) == INTERFACE["metrics"]
    assert willrun.get("/healthz").status == 200
    assert cut_to(fields(INTERFACE["readyz"]), fields(willrun.get("/readyz").json())) == fields(INTERFACE["readyz"])


def test_doctor_says_that_it_works_and_what_is_lost(cluster):
    result = run("doctor", "--offline", "--kubeconfig", cluster.kubeconfig)

    assert result.exit_code == 0, result.stdout
    for lost in ("it judges templates alone", "stays Pending", "may not get or list leases", "replicationcontrollers"):
        assert lost in result.stdout
