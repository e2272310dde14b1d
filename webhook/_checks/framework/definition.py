"""What a check is."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from inspect import cleandoc

from webhook._checks.framework.case import Case
from webhook._model.findings import CheckId, Finding, Unchecked
from webhook._model.kind import Kind

Found = Iterable[Finding | Unchecked]


@dataclass(frozen=True, slots=True)
class Check:
    """The texts are Markdown. `willrun explain` and the check reference are made from them."""

    id: CheckId
    summary: str
    denies_when: str
    false_alarms: str
    details: str
    run: Callable[[Case], Found]
    kinds: tuple[Kind, ...]  # With none, it takes every kind that has a Pod template, and runs once for each template.

    def takes(self, kind: Kind) -> bool:
        return kind in self.kinds if self.kinds else bool(kind.templates)


REGISTERED: dict[CheckId, Check] = {}


def check(
    check_id: CheckId, *, summary: str, denies_when: str, false_alarms: str, kinds: tuple[Kind, ...] = ()
) -> Callable[[Callable[[Case], Found]], Check]:
    """Make a check of a function, whose docstring explains the fault."""

    def register(run: Callable[[Case], Found]) -> Check:
        details = cleandoc(run.__doc__ or "")
        REGISTERED[check_id] = Check(check_id, summary, denies_when, false_alarms, details, run, kinds)
        return REGISTERED[check_id]

    return register
