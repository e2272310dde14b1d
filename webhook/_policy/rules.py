"""Applying a policy: what is exempt, what may be tolerated, and what a finding leads to."""

from collections.abc import Iterable
from datetime import UTC, datetime
from fnmatch import fnmatchcase

from webhook._model.findings import Action, Finding
from webhook._model.objects import Json, dig, labels_of, name_of
from webhook._policy.schema import Exemption, Policy

SKIP_LABEL = "willrun.dev/skip"


def may_tolerate(policy: Policy, key: str) -> bool:
    return _matches(key, policy.tolerations.allow)


def exemptions_for(policy: Policy, namespace: str, obj: Json, username: str) -> list[Exemption]:
    return [exemption for exemption in policy.exemptions if _applies(exemption, namespace, obj, username)]


def action_for(policy: Policy, finding: Finding) -> Action:
    """What `mode: enforce` does, unless the request is one that is never denied."""
    wanted = policy.checks.get(finding.check, "auto")
    denies = wanted == "deny" or (wanted == "auto" and finding.proven)
    return "deny" if denies and not finding.advisory else "warn"


def _applies(exemption: Exemption, namespace: str, obj: Json, username: str) -> bool:
    name = name_of(obj) or dig(obj, "metadata", "generateName") or ""
    criteria = ((namespace, exemption.namespaces), (name, exemption.names), (username, exemption.users))
    return (
        all(not patterns or _matches(value, patterns) for value, patterns in criteria)
        and exemption.labels.items() <= labels_of(obj).items()
        and (exemption.until is None or datetime.now(UTC).date() <= exemption.until)
    )


def _matches(value: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(value, pattern) for pattern in patterns)
