"""Where a workload's changes go, and whether its images are pinned."""

from webhook._facts.owners import Owners, is_reconciled
from webhook._model.objects import Json, annotations_of, dig
from webhook._policy.schema import Policy

PIN_ANNOTATION = "willrun.dev/pin"

_HOLDERS = (("spec", "jobTemplate", "spec", "template"), ("spec", "template"), ("spec", "jobTemplate"), ())


def targets_pods(owners: Owners, policy: Policy) -> bool:
    """Whether the workload is stored as submitted, and its Pods are changed as they are created."""
    if owners.is_under_operator or policy.target == "pod":
        return True
    return policy.target == "auto" and is_reconciled(owners.top)


def pin_wish(obj: Json) -> bool | None:
    """What the annotation asks for. The template's wins over the object's."""
    for path in _HOLDERS:
        value = annotations_of(dig(obj, *path) or {}).get(PIN_ANNOTATION)
        if value in ("true", "false"):
            return value == "true"
    return None
