"""What a run adds up to, and where it falls short."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator

from testbed.storage_agreement.hearings import CHECKS, Hearing
from webhook._engine.decisions import Judgement

_LEAST_NAMED = 0.95


class Score:
    def __init__(self, hearings: Iterable[Hearing]) -> None:
        self.all = list(hearings)
        self.sound = [one for one in self.all if one.runs]
        self.faulty = [one for one in self.all if not one.runs]
        self.knowable = [one for one in self.faulty if one.draft.is_knowable]
        self.missed = [one for one in self.knowable if not all(judgement.verdicts for judgement in one.judgements)]
        self.fixed = [one.fixed for one in self.all if one.fixed]

    def failures(self) -> dict[str, list[str]]:
        found = {
            "false denials": [one for one in self.all if one.bound and any(j.is_denied for j in one.judgements)],
            "false warnings": [one for one in self.sound if _ours(one.as_files) or _ours(one.as_stored)],
            "misses": self.missed if len(self.missed) > (1 - _LEAST_NAMED) * len(self.knowable) else [],
            "useless fixes": [one for one in self.fixed if not one.runs or any(j.verdicts for j in one.judgements)],
            "unchecked": [one for one in self.all if any(judgement.unchecked for judgement in one.judgements)],
        }
        return {title: list(map(show, hearings)) for title, hearings in found.items() if hearings}

    def findings(self) -> Counter[tuple[str, str]]:
        return Counter((v.finding.check, v.action) for one in self.all for v in one.as_stored.verdicts)

    def summary(self) -> Iterator[str]:
        yield f"{'Pods bound':<12}{'cases':>8}{'denied':>8}{'warned':>8}{'silent':>8}"
        some, none = [one for one in self.faulty if one.bound], [one for one in self.faulty if not one.bound]
        for title, hearings in (("all", self.sound), ("some", some), ("none", none)):
            denied = sum(one.as_stored.is_denied for one in hearings)
            silent = sum(not one.as_stored.verdicts for one in hearings)
            counts = (len(hearings), denied, len(hearings) - denied - silent, silent)
            yield f"{title:<12}" + "".join(f"{count:>8}" for count in counts)
        yield "findings: " + ", ".join(
            f"{check} {how} {count}" for (check, how), count in self.findings().most_common()
        )
        named = len(self.knowable) - len(self.missed)
        yield f"knowable faults: {len(self.knowable)}; named both as files and as stored: {named}"
        yield f"printed edits applied: {len(self.fixed)}"
        slips = Counter(slip for one in self.faulty for slip in one.draft.slips)
        yield "slips in faulty cases: " + ", ".join(f"{slip} {count}" for slip, count in slips.most_common())


def show(hearing: Hearing) -> str:
    draft = hearing.draft
    lines = [f"{draft.name} {sorted(draft.slips)}: {hearing.bound} of {draft.replicas} Pods were bound"]
    for title, judgement in zip(("as files", "as stored"), hearing.judgements, strict=True):
        said = [(verdict.action, verdict.finding.message) for verdict in judgement.verdicts]
        lines.append(f"{title}: {said} {judgement.unchecked or ''}")
    return "\n  ".join((*lines, *map(json.dumps, (*draft.given, draft.workload))))


def _ours(judgement: Judgement) -> bool:
    return any(verdict.finding.check in CHECKS for verdict in judgement.verdicts)
