"""What a run of trials adds up to, and where it falls short."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator

from testbed.differential.cases import RULES
from testbed.differential.stage import Fate
from testbed.differential.trials import Answer, Trial
from webhook._checks.placement.unschedulable import PLACEMENT
from webhook._model.edits import Edit
from webhook._model.findings import CheckId, Verdict

_CHECKS = (
    CheckId.UNTOLERATED_TAINT,
    CheckId.NO_MATCHING_NODE,
    CheckId.REQUEST_TOO_LARGE,
    CheckId.VOLUME_ZONE_CONFLICT,
    CheckId.IMPOSSIBLE_SPREAD,
)
_LEAST_CAUGHT = 0.99  # Denied or warned of.
_LEAST_DENIED = 0.9
_LEAST_OF_EACH_FATE = 0.3


class Tally:
    def __init__(self, trials: Iterable[Trial]) -> None:
        self.trials = list(trials)
        self.verdicts = Counter((trial.outcome.fate, _verdict(trial)) for trial in self.trials)
        self.fates = Counter(trial.outcome.fate for trial in self.trials)
        self.unhindered = [trial for trial in self.trials if not (trial.case.injector and trial.case.injector.narrows)]
        self.tolerated = [trial for trial in self.unhindered if trial.answer.gained_toleration]
        self.fixed = [trial for trial in self.unhindered if trial.fixed_outcome]
        # Where one of several findings has only a sentence for a fix, that finding stays.
        self.wholly_fixed = [trial for trial in self.fixed if all(map(_has_edit, trial.answer.judgement.verdicts))]
        self.cured = Counter(_curer(trial) for trial in self.trials if trial.is_cured_by_cluster)
        self.denials = Counter(finding.check for trial in self.trials for finding in trial.answer.judgement.denials)

    def false_alarms(self) -> list[str]:
        """Denials, and warnings too, for a Pod that was bound."""
        return _show(trial for trial in self.trials if trial.outcome.fate is Fate.BOUND and _verdict(trial) != "silent")

    def too_many_misses(self) -> list[str]:
        missed = [
            trial for trial in self.trials if trial.outcome.fate is not Fate.BOUND and _verdict(trial) == "silent"
        ]
        stuck = self.fates[Fate.UNSCHEDULABLE]
        # What an injector alone is to blame for only warns.
        own = [_verdict(trial) for trial in self.unhindered if trial.outcome.fate is Fate.UNSCHEDULABLE]
        if own.count("denied") < _LEAST_DENIED * len(own):
            return [f"fewer than {_LEAST_DENIED:.0%} of the unschedulable Pods were denied", *_show(missed)]
        return _show(missed) if len(missed) > (1 - _LEAST_CAUGHT) * stuck else []

    def useless_tolerations(self) -> list[str]:
        """A Pod that the API server refuses, as exceeds-quota warned that it would, never meets the scheduler."""
        return _show(trial for trial in self.tolerated if (trial.fixed_outcome or trial.outcome).fate is not Fate.BOUND)

    def useless_fixes(self) -> list[str]:
        return _show(
            trial for trial in self.fixed if trial.fixed_outcome and trial.fixed_outcome.fate is not Fate.BOUND
        )

    def findings_left(self) -> list[str]:
        return _show(trial for trial in self.wholly_fixed if trial.fixed_answer and _said(trial.fixed_answer))

    def unchecked(self) -> list[str]:
        return _show(trial for trial in self.trials if trial.answer.judgement.unchecked)

    def gaps(self) -> list[str]:
        """What the generator failed to reach."""
        fates = (Fate.BOUND, Fate.UNSCHEDULABLE)
        reached = {(rule, trial.outcome.fate) for trial in self.trials for rule in trial.case.rules}
        return [
            *(f"few Pods were {fate}" for fate in fates if self.fates[fate] < _LEAST_OF_EACH_FATE * len(self.trials)),
            *(f"no Pod with {rule} was {fate}" for rule in RULES for fate in fates if (rule, fate) not in reached),
            *(f"{check} denied nothing" for check in _CHECKS if not self.denials[check]),
            *([] if self.tolerated else ["no Pod gained a toleration"]),
            *([] if self.fixed else ["no fix was an edit"]),
        ]

    def failures(self) -> dict[str, list[str]]:
        found = {
            "false alarms": self.false_alarms(),
            "misses": self.too_many_misses(),
            "useless tolerations": self.useless_tolerations(),
            "useless fixes": self.useless_fixes(),
            "findings left after a fix": self.findings_left(),
            "unchecked": self.unchecked(),
            "gaps in the generator": self.gaps(),
        }
        return {title: lines for title, lines in found.items() if lines}

    def summary(self) -> Iterator[str]:
        yield f"{'':<14}{'Pods':>8}{'denied':>8}{'warned':>8}{'silent':>8}"
        for fate in Fate:
            counts = (self.fates[fate], *(self.verdicts[fate, verdict] for verdict in ("denied", "warned", "silent")))
            yield f"{fate:<14}" + "".join(f"{count:>8}" for count in counts)
        yield "denials: " + ", ".join(f"{check} {count}" for check, count in self.denials.most_common())
        bound = sum(trial.outcome.fate is Fate.BOUND for trial in self.tolerated)
        at_last = len(self.tolerated) - len(self.useless_tolerations())
        yield f"gained a toleration: {len(self.tolerated)}; bound: {bound}, and {at_last - bound} after a printed fix"
        yield f"printed edits: {len(self.fixed)}; bound once applied: {len(self.fixed) - len(self.useless_fixes())}"
        yield f"wholly fixed by edits: {len(self.wholly_fixed)}; with a finding left: {len(self.findings_left())}"
        if self.cured:
            yield "bound, though the template alone would be denied: " + ", ".join(
                f"{name} {count}" for name, count in self.cured.most_common()
            )
        prose = sum(_verdict(trial) == "denied" and not trial.fixed_outcome for trial in self.trials)
        yield f"denials whose fix is prose: {prose}"


def _verdict(trial: Trial) -> str:
    judgement = trial.answer.judgement
    return (
        "denied" if judgement.is_denied else "warned" if any(map(_is_about_one_pod, judgement.verdicts)) else "silent"
    )


def _is_about_one_pod(verdict: Verdict) -> bool:
    """A trial has one Pod, which cannot show what becomes of further replicas or of a rollout."""
    check, subject = verdict.finding.check, verdict.finding.subject
    return check is not CheckId.ROLLOUT_DEADLOCK and (check is not CheckId.IMPOSSIBLE_SPREAD or subject == PLACEMENT)


def _has_edit(verdict: Verdict) -> bool:
    return any(isinstance(step, Edit) for step in verdict.finding.steps)


def _curer(trial: Trial) -> str:
    return "with a webhook" if trial.case.injector else "with the plugin alone"


def _said(answer: Answer) -> list[tuple[str, str]]:
    return [(verdict.action, verdict.finding.message) for verdict in answer.judgement.verdicts]


def _show(trials: Iterable[Trial]) -> list[str]:
    return [
        f"{json.dumps(trial.answer.stored)}\n"
        f"  willrun: {_said(trial.answer)}"
        f" {trial.answer.judgement.unchecked or ''}\n"
        f"  cluster: {trial.outcome}\n"
        f"  edits: {trial.answer.edits}, then: {trial.fixed_outcome} {trial.fixed_answer and _said(trial.fixed_answer)}"
        for trial in trials
    ]
