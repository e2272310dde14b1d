"""Puts each case to willrun as a template and to the cluster as a Pod."""

import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass
from random import Random
from typing import Any

import jsonpatch

from testbed.cluster import Cluster
from testbed.differential import stage
from testbed.differential.cases import Case, draw_case
from testbed.differential.fixes import apply_fix, is_edit
from testbed.differential.stage import Outcome
from testbed.differential.worlds import ALLOWED_TAINTS, GPU, draw_world
from testbed.mutator import mutator
from webhook._cluster.live import LiveCluster
from webhook._engine import messages
from webhook._engine.decisions import Judgement
from webhook._engine.engine import Engine
from webhook._model.objects import Json
from webhook._model.request import Operation, Request
from webhook._policy.schema import Policy

_CASES_PER_WORLD = 50


@dataclass(frozen=True)
class Answer:
    """willrun's."""

    stored: Json  # As the mutating hook left it.
    gained_toleration: bool
    judgement: Judgement

    @property
    def edits(self) -> list[str]:
        """Those in the text of the denial, after those of the warnings."""
        texts = [verdict.finding.advice for verdict in self.judgement.verdicts if verdict.action == "warn"]
        if self.judgement.is_denied:
            texts.insert(0, messages.denial(self.judgement))
        edits = [[line for line in map(str.strip, text.splitlines()) if is_edit(line)] for text in texts]
        # Where no edit helps with the first finding, those for the others cannot get the Pod bound.
        return [line for lines in reversed(edits) for line in lines] if edits and edits[0] else []


@dataclass(frozen=True)
class Trial:
    case: Case
    answer: Answer
    outcome: Outcome
    fixed_answer: Answer | None  # With the printed edits applied; None where none was printed.
    fixed_outcome: Outcome | None
    is_cured_by_cluster: bool  # Its Pod was bound, though its template alone would be denied.


class _NoRegistry:
    def recall(self, query: object) -> None:
        raise AssertionError(f"every pull policy is Never, yet willrun asked for {query}")

    def ask(self, query: object, deadline: float) -> Future[Any]:
        raise AssertionError(f"every pull policy is Never, yet willrun asked for {query}")


def run_trials(cluster: Cluster, seed: int, count: int, *, changes_pods: bool = False) -> Iterator[Trial]:
    """On a `stage.control_plane()`. A seed always gives the same cases, and a longer run starts with a shorter one."""
    source = LiveCluster(cluster.api)
    # Where the plugin tolerates a device's taint, willrun must not get there first.
    allowed = [key for key in ALLOWED_TAINTS if not changes_pods or key not in (GPU, "example.com/*")]
    # `capacity` stays auto: nothing in these clusters is a sign of an autoscaler.
    policy = Policy.model_validate({"tolerations": {"allow": allowed}})
    engine = Engine(source, _NoRegistry(), lambda: policy, "willrun-system")
    unrehearsed = policy.model_copy(update={"rehearse": False})
    on_templates = Engine(source, _NoRegistry(), lambda: unrehearsed, "willrun-system")
    for first in range(0, count, _CASES_PER_WORLD):
        random = Random(f"{seed}/{first}{'/changed' if changes_pods else ''}")
        world = draw_world(random, f"w{first // _CASES_PER_WORLD}", changes_pods=changes_pods)
        stage.build(cluster, world)
        numbers = range(first, min(first + _CASES_PER_WORLD, count))
        cases = {f"case-{number}": draw_case(random, world, f"case-{number}") for number in numbers}
        with ExitStack() as injectors:
            for namespace in world.namespaces:
                if namespace.injector:
                    client = cluster.in_namespace(namespace.name)
                    injectors.enter_context(mutator(client, namespace.injector, ["pods"], ["CREATE"]))
            source.load()
            answers = {name: _ask(engine, case.workload) for name, case in cases.items()}
            outcomes = _fates(cluster, engine, answers)
            fixed = {name: _ask(engine, apply_fix(one.stored, one.edits)) for name, one in answers.items() if one.edits}
            fixed_outcomes = _fates(cluster, engine, fixed)
            for name, case in cases.items():
                is_bound = outcomes[name].fate is stage.Fate.BOUND
                is_cured = changes_pods and is_bound and _ask(on_templates, case.workload).judgement.is_denied
                yield Trial(case, answers[name], outcomes[name], fixed.get(name), fixed_outcomes.get(name), is_cured)


def _fates(cluster: Cluster, engine: Engine, answers: dict[str, Answer]) -> dict[str, Outcome]:
    """willrun is no webhook here, so an admitted Pod that is stuck goes again with what its Pod hook would add."""
    outcomes = stage.fates(cluster, [answer.stored for answer in answers.values()])
    again = []
    for name, answer in answers.items():
        is_stuck = outcomes[name].fate is stage.Fate.UNSCHEDULABLE
        if is_stuck and not answer.judgement.is_denied and answer.stored["kind"] != "Pod":
            pod = stage.pod_of(answer.stored)
            admitted, _ = cluster.dry_run(pod)
            mutation = engine.mutate(Request(Operation.CREATE, admitted), time.monotonic() + 60)
            if mutation.patch:
                tolerations = jsonpatch.apply_patch(admitted, mutation.patch)["spec"]["tolerations"]
                again.append(pod | {"spec": pod["spec"] | {"tolerations": tolerations}})
    return outcomes | stage.fates(cluster, again)


def _ask(engine: Engine, workload: Json) -> Answer:
    deadline = time.monotonic() + 60
    mutation = engine.mutate(Request(Operation.CREATE, workload), deadline)
    stored = jsonpatch.apply_patch(workload, mutation.patch)
    gained = any(change.type == "toleration" for change in mutation.changes)
    return Answer(stored, gained, engine.validate(Request(Operation.CREATE, stored), deadline))
