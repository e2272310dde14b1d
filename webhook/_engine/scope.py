"""What willrun leaves alone: whole requests, and single checks."""

from webhook._facts.facts import Facts
from webhook._facts.queries import List
from webhook._model.findings import CheckId
from webhook._model.kinds import NAMESPACE
from webhook._model.knowledge import Unknown
from webhook._model.objects import Json, annotations_of, dig, labels_of
from webhook._model.request import Operation, Request
from webhook._policy.rules import SKIP_LABEL, exemptions_for
from webhook._policy.schema import Policy

SYSTEM_NAMESPACES = ("kube-system", "kube-public", "kube-node-lease")


def is_untouchable(request: Request) -> bool:
    """A mirror Pod, or an object on its way out."""
    return bool(
        dig(request.object, "metadata", "deletionTimestamp")
        or "kubernetes.io/config.mirror" in annotations_of(request.object)
    )


def is_restore(request: Request) -> bool:
    return request.operation is Operation.CREATE and "velero.io/restore-name" in labels_of(request.object)


def exempt_checks(request: Request, namespace: str, top: Json, facts: Facts, policy: Policy) -> set[CheckId] | None:
    """None when everything is exempt, new mutations included. What holds for `top` holds for all that it owns."""
    namespaces = facts.ambient(List(NAMESPACE, name=namespace))
    objects = (top,) if top is request.object else (request.object, top)
    for obj in (*objects, *(() if isinstance(namespaces, Unknown) else namespaces)):
        if labels_of(obj).get(SKIP_LABEL) == "true":
            return None
    checks: set[CheckId] = set()
    for obj in objects if policy.exemptions else ():
        for exemption in exemptions_for(policy, namespace, obj, request.username):
            if not exemption.checks:
                return None
            checks.update(exemption.checks)
    return checks
