"""Clusters and registries where the plain reading would be wrong. Every image is in the real registry."""

from dataclasses import replace

import pytest

from testbed.images import OCI
from testbed.objects import ARCH, image_of, node, workload
from tests.unit.registry.asking import source_for
from webhook._model.image_facts import ContentQuery
from webhook._model.image_names import DOCKER_HUB

CHART = replace(OCI, config="application/vnd.cncf.helm.config.v1+json")
WASM = replace(OCI, config="application/vnd.wasm.config.v0+json")
SBOM = replace(OCI, config="application/vnd.oci.empty.v1+json")
AMD, ARM = node("amd"), node("arm", arch="arm64")
SERVER_2022 = node("win", os="windows", labels={"node.kubernetes.io/windows-build": "10.0.20348"})
FARGATE = node(
    "fargate",
    labels={"eks.amazonaws.com/compute-type": "fargate"},
    taints=["eks.amazonaws.com/compute-type=fargate:NoSchedule"],
)
HOST_PROCESS = {"securityContext": {"windowsOptions": {"hostProcess": True}}}


class StandInForDockerHub:
    """Puts every question to the local registry, whatever host it names."""

    def __init__(self, registry):
        self._source, self._host = source_for(registry), registry.host

    def recall(self, query):
        return self._source.recall(self._local(query))

    def ask(self, query, deadline):
        return self._source.ask(self._local(query), deadline)

    def _local(self, query):
        if isinstance(query, ContentQuery):
            return query._replace(image=self._local(query.image))
        return query._replace(name=query.name._replace(host=self._host))


@pytest.fixture
def apply(judge, registry):
    def run(name, *objects, kind="Deployment", policy=None, **fields):
        result = judge(
            workload(kind, "web", name, **fields), *objects, images=StandInForDockerHub(registry), policy=policy
        )
        assert not result.judgement.unchecked
        result.said = [f"{one.action} {one.finding.check}: {one.finding.message}" for one in result.judgement.verdicts]
        result.image = image_of(result.stored)
        return result

    return run


def with_status(base, **status):
    return base | {"status": base["status"] | status}


def holding(*names):
    return with_status(AMD, images=[{"names": list(names)}])


def running(runtime):
    return with_status(AMD, nodeInfo={"containerRuntimeVersion": runtime})


def lone(registry, platform="linux/amd64", **options):
    return registry.push(platforms=[platform], index=False, **options)


def test_a_chart_is_called_a_chart_and_denied(apply, registry):
    name = lone(registry, media_types=CHART).name
    assert apply(name).said == [f"deny image-not-found: {name} is a Helm chart, not a container image."]


@pytest.mark.parametrize(("types", "what"), [(WASM, "a WebAssembly module"), (SBOM, "an OCI artifact")])
def test_other_artifacts_warn(apply, registry, types, what):
    name = lone(registry, media_types=types).name
    assert apply(name).said == [f"warn image-not-found: {name} is {what}, not a container image."]


def test_an_artifact_may_be_a_volume_or_run_under_a_shim(apply, registry, image):
    shim = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "spin"}, "handler": "spin"}
    volume = {"name": "chart", "image": {"reference": lone(registry, media_types=CHART).name}}
    assert apply(image.name, volumes=[volume]).said == []
    assert apply(lone(registry, media_types=WASM).name, shim, runtimeClassName="spin").said == []


@pytest.mark.parametrize("fields", [HOST_PROCESS, {"container": HOST_PROCESS}], ids=["pod", "container"])
def test_a_host_process_runs_on_any_windows_build_that_can_pull_it(apply, registry, fields):
    options = {"platforms": ["windows/amd64"], "os_version": "10.0.17763.5"}
    alone, in_an_index = registry.push(index=False, **options).name, registry.push(**options).name
    assert apply(alone, SERVER_2022, hostNetwork=True, **fields).said == []
    assert apply(alone, SERVER_2022).actions == {"image-platform-mismatch": "deny"}
    assert apply(in_an_index, SERVER_2022, hostNetwork=True, **fields).actions == {"image-platform-mismatch": "deny"}


def test_an_amd64_image_beside_arm64_nodes_may_run_on_fargate(apply, registry):
    name = lone(registry).name
    assert apply(name, ARM, FARGATE).said == [
        f"warn image-platform-mismatch: {name} is built for linux/amd64 only, and the only eligible node is "
        "linux/arm64. It starts only if a Fargate profile selects it."
    ]


def test_fargate_is_no_excuse_for_what_it_cannot_run(apply, registry):
    amd64, denied = lone(registry).name, {"image-platform-mismatch": "deny"}
    assert apply(amd64, ARM).actions == denied
    assert apply(amd64, ARM, FARGATE, kind="DaemonSet").actions == denied
    assert apply(amd64, ARM, FARGATE, nodeSelector={ARCH: "arm64"}).actions == denied
    assert apply(lone(registry, "linux/s390x").name, ARM, FARGATE).actions == denied


@pytest.mark.parametrize(
    ("prefix", "runtime", "action"),
    [("", "cri-o://1.34.0", "warn"), (f"{DOCKER_HUB}/", "cri-o://1.34.0", "deny"), ("", "containerd://2.1.0", "deny")],
)
@pytest.mark.parametrize("check", ["image-not-found", "image-platform-mismatch", "image-blob-missing"])
def test_a_short_name_proves_nothing_on_cri_o(apply, registry, prefix, runtime, action, check):
    name = f"short/{check}:1"
    if check != "image-not-found":
        image = registry.push(name, ["linux/amd64" if check == "image-blob-missing" else "linux/arm64"])
        registry.delete_layer(image)
    result = apply(prefix + name, running(runtime), policy={"digests": {"pin": False}})
    assert result.actions == {check: action}
    assert result.said[0].endswith("CRI-O nodes may take this short name to another registry.") is (action == "warn")


def test_the_registrys_build_proves_nothing_of_a_preloaded_one(apply, registry):
    name = lone(registry, "linux/arm64").name
    assert apply(name, holding(name), policy={"digests": {"pin": False}}).said == [
        f"warn image-platform-mismatch: {name} is built for linux/arm64 only, and the only eligible node is "
        "linux/amd64. Some nodes hold another build under that tag, which they would run instead."
    ]
    assert apply(name, holding(name), container={"imagePullPolicy": "Always"}).denial


def test_a_host_with_pin_false_is_checked_and_not_pinned(apply, registry, image):
    own = [{"host": registry.host, "pin": False}]
    by_mirror = [{"host": registry.host, "mirrors": ["mirror.test/hub"]}, {"host": "mirror.test", "pin": False}]
    for registries in (own, by_mirror):
        assert apply(image.name, policy={"registries": registries}).image == image.name
        assert apply(f"{image.name}-typo", policy={"registries": registries}).denial


@pytest.mark.parametrize(
    ("tag", "listed", "pull_policy", "is_pinned"),
    [
        ("1", ["name"], None, False),
        ("1", ["name"], "Always", True),
        ("latest", ["name"], None, True),
        ("latest", ["name"], "IfNotPresent", False),
        ("1", ["name", "pinned"], None, True),
        ("1", [], None, True),
    ],
)
def test_a_preloaded_image_is_not_pinned(apply, registry, tag, listed, pull_policy, is_pinned):
    image = registry.push(f"preloaded:{tag}")
    result = apply(
        image.name,
        holding(*(getattr(image, form) for form in listed)),
        container={"imagePullPolicy": pull_policy} if pull_policy else {},
    )
    assert (result.image, result.said) == (image.pinned if is_pinned else image.name, [])


def test_a_short_name_is_not_pinned_on_cri_o(apply, registry):
    digest, cri_o = registry.push("short/pinned:1").digest, running("cri-o://1.34.0")
    assert apply("short/pinned:1", cri_o).image == "short/pinned:1"
    assert apply("docker.io/short/pinned:1", cri_o).image == f"docker.io/short/pinned:1@{digest}"
    assert apply("short/pinned:1", running("containerd://2.1.0")).image == f"short/pinned:1@{digest}"
