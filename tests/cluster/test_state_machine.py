"""Random days in the life of a workload: no rollout that the user did not ask for, and no Pod stranded.

`make state-machine` runs more of them than CI does.
"""

import os
import random

import pytest

from testbed.objects import WORKLOAD_KINDS, image_of
from testbed.registry import Registry
from tests.cluster.rollouts import (
    ARM,
    OWN,
    RECORD,
    ROLLING_KINDS,
    on_arm,
    outage,
    revision_count,
    send,
    settled,
    stored_template,
    tolerations,
    with_env,
    write_chart,
)

SEEDS = range(int(os.environ.get("WILLRUN_SEEDS", "1")))
STEPS = 16
TOLERATING = ({}, {"target": "pod"}, {"digests": {"pin": False}})
POLICIES = (
    *TOLERATING,
    {},
    {"mode": "warn"},
    {"mode": "audit"},
    {"tolerations": {"allow": []}, "checks": {"untolerated-taint": "warn"}},
    {"exemptions": [{"names": ["web"]}]},
)
IMMUTABLE = ("Pod", "Job")


def release_of(stored):
    return int(stored["spec"]["containers"][0]["env"][0]["value"])


class Life:
    """Each step returns whether it would have changed the template in a cluster without willrun."""

    def __init__(self, cluster, willrun, registry, policy, chart, kind, chance):
        self.cluster, self.willrun, self.registry, self.policy = cluster, willrun, registry, policy
        self.chart, self.kind, self.chance = chart, kind, chance
        # A Pod or Job has fields that the API server fills in, so it cannot be replaced.
        self.verb = chance.choice(["client-side", "server-side", "helm", *(() if kind in IMMUTABLE else ["replace"])])
        self.own = chance.choice([[], [OWN]])
        self.image = registry.push()
        self.keys = {}
        self.release = 1
        self.applied = []  # The release of each apply, which is Helm's history too.
        self.is_registry_up = True
        self.templates = []  # Each distinct one so far, the current one last.

    def steps(self):
        steps = [self.apply, self.apply, self.label, self.move_tag, self.change_policy, self.toggle_registry]
        if self.kind not in IMMUTABLE:
            steps += [self.edit, *([self.roll_back] if len(set(self.applied)) > 1 else [])]
        if self.kind in ("Deployment", "StatefulSet", "ReplicaSet"):
            steps += [self.scale, self.evict, self.apply_in_an_outage]
        if self.kind in ROLLING_KINDS:
            steps += [self.restart, *([self.undo] if len(self.templates) > 1 else [])]
        return steps

    def take(self, step):
        is_asked_for = step()
        now = stored_template(self.cluster, self.kind)
        assert is_asked_for or now == self.templates[-1]
        self.templates = [*(one for one in self.templates if one != now), now]
        if self.kind in ROLLING_KINDS:
            assert revision_count(self.cluster, self.kind) == len(self.templates)
        if self.keys in TOLERATING:
            self.cluster.wait_for(self._has_no_pod_stranded, "every Pod to have a node", timeout=60)

    def apply(self):
        is_change = not self.templates or self._differs_from_manifest(self.templates[-1])
        spec = {"revisionHistoryLimit": STEPS} if self.kind in ROLLING_KINDS else {}
        manifest = on_arm(self.kind, self.image.name, tolerations=self.own, container=with_env(self.release), spec=spec)
        if self.verb == "helm":
            write_chart(self.chart, manifest)
            self.cluster.helm("upgrade", "--install", "--history-max=0", "web", self.chart)
        elif self.verb == "server-side":  # After an undo, kubectl owns the fields that it wrote.
            self.cluster.apply(manifest, "--server-side", "--force-conflicts")
        else:
            send(self.cluster, self.verb, manifest)
        self.applied.append(self.release)
        return is_change

    def edit(self):
        self.release = max(self.applied) + 1
        self.apply()
        assert image_of(settled(self.cluster, self.kind)) in (self.image.name, self.image.pinned)
        return True

    def roll_back(self):
        position = self.chance.choice([at for at, release in enumerate(self.applied) if release != self.release])
        self.release = self.applied[position]
        is_change = self._differs_from_manifest(self.templates[-1])
        if self.verb == "helm":
            self.cluster.helm("rollback", "web", str(position + 1))
            self.applied.append(self.release)
        else:
            self.apply()
        if self.kind in ROLLING_KINDS and not self.keys and release_of(self.templates[-1]) != self.release:
            *_, revision = (one for one in self.templates if release_of(one) == self.release)
            assert image_of(settled(self.cluster, self.kind)) == revision["spec"]["containers"][0]["image"]
        return is_change

    def apply_in_an_outage(self):
        """Kubernetes itself then takes our changes out of the template. willrun's return starts nothing more."""
        with outage(self.willrun):
            is_change = self.apply()
            self.evict()
            meanwhile = stored_template(self.cluster, self.kind)
        assert stored_template(self.cluster, self.kind) == meanwhile
        return is_change or RECORD in self.templates[-1]["metadata"].get("annotations", {})

    def restart(self):
        arguments = ("rollout", "restart", f"{self.kind}/web")
        self.cluster.wait_for(lambda: not self.cluster.kubectl(*arguments, check=False).code)  # Once a second.
        return True

    def undo(self):
        self.cluster.kubectl("rollout", "undo", f"{self.kind}/web")
        assert stored_template(self.cluster, self.kind) == self.templates[-2]
        return True

    def scale(self):
        self.cluster.kubectl("scale", f"{self.kind}/web", f"--replicas={self.chance.randrange(3)}")

    def evict(self):
        gone = {pod["metadata"]["uid"] for pod in self.cluster.items("Pod")}
        self.cluster.delete("Pod", "", force=True)
        if settled(self.cluster, self.kind)["spec"]["replicas"]:
            self.cluster.wait_for(lambda: {pod["metadata"]["uid"] for pod in self.cluster.items("Pod")} - gone)

    def label(self):
        self.cluster.kubectl("label", f"{self.kind}/web", f"round={self.chance.randrange(1000)}", "--overwrite")

    def move_tag(self):
        if self.is_registry_up:
            self.image = self.registry.move_tag(self.image)

    def change_policy(self):
        self.keys = self.chance.choice(POLICIES)
        self.policy(self.keys, registries=[self.registry.policy_entry])

    def toggle_registry(self):
        (self.registry.stop if self.is_registry_up else self.registry.start)()
        self.is_registry_up = not self.is_registry_up

    def _has_no_pod_stranded(self):
        return all("nodeName" in pod["spec"] for pod in self.cluster.items("Pod"))

    def _differs_from_manifest(self, stored):
        loses_stamp = self.verb == "replace" and "kubectl.kubernetes.io/restartedAt" in str(stored)
        return loses_stamp or release_of(stored) != self.release


@pytest.fixture
def own_registry():
    with Registry() as running:
        yield running


@pytest.fixture(scope="module", autouse=True)
def failing_open(willrun):
    willrun.register("Ignore")
    yield
    willrun.register()


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", WORKLOAD_KINDS)
def test_only_the_user_starts_a_rollout_and_no_pod_is_stranded(
    cluster, willrun, own_registry, policy, tmp_path, kind, seed
):
    chance = random.Random(f"{kind} {seed}")
    policy(registries=[own_registry.policy_entry])
    life = Life(cluster, willrun, own_registry, policy, tmp_path, kind, chance)
    life.take(life.apply)
    assert ARM in tolerations(settled(cluster, kind))

    for _ in range(STEPS):
        step = chance.choice(life.steps())
        print(life.verb, step.__name__, life.keys)
        life.take(step)
