"""Puts each case to willrun as a template and to the cluster as a Pod."""

import time
from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from random import Random
from typing import Any

import jsonpatch

from testbed.cluster import Cluster
from testbed.differential import stage
from testbed.differential.cases import Case, draw_case
from testbed.differential.fixes import apply_fix, is_edit
from testbed.differential.stage import Outcome
from testbed.differential.worlds import ALLOWED_TAINTS, draw_world
from webhook._cluster.live import LiveCluster
from webhook._engine import messages
from webhook._engine.decisions import Judgement
from webhook._engine.engine import Engine
from webhook._model.objects import Json, name_of
from webhook._model.request import Operation, Request
from webhook._policy.schema import Policy

_CASES_PER_WORLD = 50
# `capacity` stays auto: nothing in these clusters is a sign of an autoscaler. One Pod cannot show a rollout's fate.
_POLICY = Policy.model_validate({"tolerations": {"allow": ALLOWED_TAINTS}, "checks": {"rollout-deadlock": "off"}})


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
    fixed_outcome: Outcome | None  # With the printed edits applied; None where none was printed.


class _NoRegistry:
    def recall(self, query: object) -> None:
        raise AssertionError(f"every pull policy is Never, yet willrun asked for {query}")

    def ask(self, query: object, deadline: float) -> Future[Any]:
        raise AssertionError(f"every pull policy is Never, yet willrun asked for {query}")


def run_trials(cluster: Cluster, seed: int, count: int) -> Iterator[Trial]:
    """On a `stage.control_plane()`. A seed always gives the same cases, and a longer run starts with a shorter one."""
    source = LiveCluster(cluster.api)
    engine = Engine(source, _NoRegistry(), lambda: _POLICY, "willrun-system")
    for first in range(0, count, _CASES_PER_WORLD):
        random = Random(f"{seed}/{first}")
        world = draw_world(random, f"w{first // _CASES_PER_WORLD}")
        stage.build(cluster, world)
        source.load()
        numbers = range(first, min(first + _CASES_PER_WORLD, count))
        cases = [draw_case(random, world, f"case-{number}") for number in numbers]
        answers = [_ask(engine, case.workload) for case in cases]
        outcomes = stage.fates(cluster, [answer.stored for answer in answers])
        fixed = stage.fates(cluster, [apply_fix(answer.stored, answer.edits) for answer in answers if answer.edits])
        for case, answer in zip(cases, answers, strict=True):
            yield Trial(case, answer, outcomes[name_of(case.workload)], fixed.get(name_of(case.workload)))


def _ask(engine: Engine, workload: Json) -> Answer:
    deadline = time.monotonic() + 60
    mutation = engine.mutate(Request(Operation.CREATE, workload), deadline)
    stored = jsonpatch.apply_patch(workload, mutation.patch)
    gained = any(change.type == "toleration" for change in mutation.changes)
    return Answer(stored, gained, engine.validate(Request(Operation.CREATE, stored), deadline))
