"""What a check is."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from inspect import cleandoc

from webhook._checks.case import Case
from webhook._model.findings import CheckId, Finding, Unchecked

Results = Iterable[Finding | Unchecked]


@dataclass(frozen=True, slots=True)
class Check:
    """The texts are Markdown. `willrun explain` and the check reference are made from them."""

    id: CheckId
    summary: str
    denies_when: str
    false_alarms: str
    details: str
    run: Callable[[Case], Results]


def check(
    check_id: CheckId, *, summary: str, denies_when: str, false_alarms: str
) -> Callable[[Callable[[Case], Results]], Check]:
    """Make a check of a function, whose docstring explains the fault."""
    return lambda run: Check(check_id, summary, denies_when, false_alarms, cleandoc(run.__doc__ or ""), run)
