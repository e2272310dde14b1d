"""Random days in the life of a workload: no collision, and no rollout that the user did not ask for.

WILLRUN_SEEDS=50 runs more of them than CI does.
"""

import os
import random

import pytest

from testbed.objects import WORKLOAD_KINDS, image_of
from testbed.registry import Registry
from tests.cluster.rollouts import (
    ARM,
    OWN,
    ROLLING_KINDS,
    on_arm,
    revision_count,
    send,
    settled,
    stored_template,
    tolerations,
    with_env,
)

SEEDS = range(int(os.environ.get("WILLRUN_SEEDS", "2")))
STEPS = 14
POLICIES = (
    {},
    {"mode": "warn"},
    {"mode": "audit"},
    {"target": "pod"},
    {"digests": {"pin": False}},
    {"tolerations": {"allow": []}, "checks": {"untolerated-taint": "warn"}},
    {"exemptions": [{"names": ["web"]}]},
)


class Life:
    """Each step returns whether it would have changed the template in a cluster without willrun."""

    def __init__(self, cluster, registry, policy, kind, chance):
        self.cluster, self.registry, self.policy, self.kind, self.chance = cluster, registry, policy, kind, chance
        # A Pod or Job has fields that the API server fills in, so it cannot be replaced.
        self.verb = chance.choice(["client-side", "server-side", *(() if kind in ("Pod", "Job") else ["replace"])])
        self.own = chance.choice([[], [OWN]])
        self.image = registry.push()
        self.release = 1
        self.is_registry_up = True
        self.templates = []  # Each distinct one so far, the current one last.

    def steps(self):
        steps = [self.apply, self.apply, self.label, self.move_tag, self.change_policy, self.toggle_registry]
        if self.kind not in ("Pod", "Job"):
            steps.append(self.edit)
        if self.kind in ("Deployment", "StatefulSet", "ReplicaSet"):
            steps.append(self.scale)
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

    def apply(self):
        is_change = not self.templates or self._differs_from_manifest(self.templates[-1])
        manifest = on_arm(self.kind, self.image.name, tolerations=self.own, container=with_env(self.release))
        if self.verb == "server-side":  # After an undo, kubectl owns the fields that it wrote.
            self.cluster.apply(manifest, "--server-side", "--force-conflicts")
        else:
            send(self.cluster, self.verb, manifest)
        return is_change

    def edit(self):
        self.release += 1
        self.apply()
        assert image_of(settled(self.cluster, self.kind)) in (self.image.name, self.image.pinned)
        return True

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

    def label(self):
        self.cluster.kubectl("label", f"{self.kind}/web", f"round={self.chance.randrange(1000)}", "--overwrite")

    def move_tag(self):
        if self.is_registry_up:
            self.image = self.registry.move_tag(self.image)

    def change_policy(self):
        self.policy(self.chance.choice(POLICIES), registries=[self.registry.policy_entry])

    def toggle_registry(self):
        (self.registry.stop if self.is_registry_up else self.registry.start)()
        self.is_registry_up = not self.is_registry_up

    def _differs_from_manifest(self, stored):
        loses_stamp = self.verb == "replace" and "kubectl.kubernetes.io/restartedAt" in str(stored)
        return loses_stamp or stored["spec"]["containers"][0]["env"] != with_env(self.release)["env"]


@pytest.fixture
def own_registry():
    with Registry() as running:
        yield running


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", WORKLOAD_KINDS)
def test_only_the_user_starts_a_rollout(cluster, own_registry, policy, kind, seed):
    chance = random.Random(f"{kind} {seed}")
    policy(registries=[own_registry.policy_entry])
    life = Life(cluster, own_registry, policy, kind, chance)
    life.take(life.apply)
    assert ARM in tolerations(settled(cluster, kind))

    for _ in range(STEPS):
        step = chance.choice(life.steps())
        print(life.verb, step.__name__)
        life.take(step)
