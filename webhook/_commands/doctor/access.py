"""What the install needs besides its hooks: a valid policy, permissions, and registries that answer."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from webhook._cluster.api import DEFAULT_TIMEOUT, Api, ApiError
from webhook._commands.batch import side_by_side
from webhook._commands.doctor.diagnosis import Diagnosis
from webhook._commands.live_sources import stored_policy
from webhook._facts.queries import AUTOSCALER_STATUS
from webhook._model import kinds
from webhook._model.image_names import InvalidImageNameError, parse_image_name
from webhook._model.knowledge import Cause, Unknown
from webhook._model.objects import dig
from webhook._model.wording import listing
from webhook._model.workload import template_path
from webhook._policy.parse import POLICY_CONFIG_MAP, PolicyError
from webhook._policy.rules import without_sign_in
from webhook._policy.schema import Policy
from webhook._registry.hosts import Hosts
from webhook._registry.source import Registries

_LOOKED_UP = (*kinds.WORKLOADS, kinds.CONTROLLER_REVISION, kinds.CONFIG_MAP, kinds.MUTATING_WEBHOOKS)
_LONG_LIVED = (kinds.DEPLOYMENT, kinds.STATEFUL_SET, kinds.DAEMON_SET, kinds.CRON_JOB)
_Permission = tuple[str, kinds.Kind, str, str]  # The verb, the kind, and the namespace and name where it has them.


def examine_policy(api: Api, namespace: str) -> tuple[Diagnosis, Policy]:
    try:
        policy = stored_policy(api, namespace)
    except PolicyError as error:
        fact = "it is invalid, so willrun keeps the last good one, and after a restart only audits"
        return Diagnosis("fail", "policy", fact, str(error)), Policy()
    except ApiError as error:
        return Diagnosis("warn", "policy", f"it cannot be read from here: {error}"), Policy()
    if policy is None:
        fact = f"there is no ConfigMap {namespace}/{POLICY_CONFIG_MAP}, so the shipped Deployment only audits"
        return Diagnosis("warn", "policy", fact, "Apply manifests/policy.yaml."), Policy()
    effect = "" if policy.mode == "enforce" else ", so nothing is denied or changed"
    return Diagnosis("ok", "policy", f"it is valid, in mode {policy.mode}{effect}"), policy


def examine_permissions(api: Api, namespace: str) -> Iterator[Diagnosis]:
    account = "willrun"
    with suppress(ApiError):
        deployment = api.get(kinds.DEPLOYMENT, namespace, "willrun")
        account = dig(deployment, "spec", "template", "spec", "serviceAccountName") or account
    identity = {
        "user": f"system:serviceaccount:{namespace}:{account}",
        "groups": ["system:authenticated", "system:serviceaccounts", f"system:serviceaccounts:{namespace}"],
    }

    def is_allowed(permission: _Permission) -> bool:
        verb, kind, where, name = permission
        attributes = {"verb": verb, "group": kind.group, "resource": kind.plural, "namespace": where, "name": name}
        review = {"spec": {**identity, "resourceAttributes": attributes}}
        return dig(api.request("POST", api.path(kinds.ACCESS_REVIEW), body=review), "status", "allowed") is True

    missing: defaultdict[kinds.Kind, list[str]] = defaultdict(list)
    try:
        needed = [
            permission
            for permission in _needed(namespace)
            if not permission[1].is_optional or api.version(permission[1])
        ]
        for (verb, kind, _, name), allowed in zip(needed, side_by_side(is_allowed, needed), strict=True):
            if not allowed:
                missing[kind].append(f"{verb} ({name})" if name else verb)
    except ApiError as error:
        yield Diagnosis("warn", "permissions", f"they cannot be examined from here: {error}")
        return
    who = f"ServiceAccount {namespace}/{account}"
    if not missing:
        yield Diagnosis("ok", "permissions", f"{who} has all that it needs")
    if missing.pop(kinds.SECRET, None):
        fact = f"{who} may not get secrets, so private images and references to Secrets go unchecked"
        yield Diagnosis("warn", "permissions", fact, "To have them checked, apply manifests/rbac-secrets.yaml.")
    if missing:
        by_verbs: defaultdict[str, list[str]] = defaultdict(list)
        for kind, verbs in missing.items():
            by_verbs[", ".join(verbs)].append(kind.plural)
        lines = [f"{verbs}: {', '.join(plurals)}" for verbs, plurals in by_verbs.items()]
        fact = f"{who} lacks these, so the checks that need them admit everything"
        yield Diagnosis("fail", "permissions", fact, "\n".join([*lines, "Apply manifests/rbac.yaml."]))


def _needed(namespace: str) -> Iterator[_Permission]:
    for kind in kinds.CACHED_KINDS:
        yield from ((verb, kind, "", "") for verb in ("get", "list", "watch"))
    for kind in _LOOKED_UP:
        yield from ((verb, kind, "", "") for verb in ("get", "list"))
    yield "watch", kinds.CONFIG_MAP, "", AUTOSCALER_STATUS
    yield "watch", kinds.CONFIG_MAP, namespace, POLICY_CONFIG_MAP
    yield "get", kinds.SECRET, "", ""
    yield from ((verb, kinds.EVENT, "", "") for verb in ("create", "patch"))
    yield "create", kinds.ACCESS_REVIEW, "", ""


def examine_registries(api: Api, policy: Policy) -> Iterator[Diagnosis]:
    """Those that the policy lists or a workload uses."""
    entries = without_sign_in(policy).registries
    hosts = {entry.host for entry in entries if "*" not in entry.host}
    hosts.update(mirror.partition("/")[0] for entry in entries for mirror in entry.mirrors)
    try:
        hosts.update(_hosts_in_use(api))
    except ApiError as error:
        yield Diagnosis("warn", "registries", f"those that workloads use cannot be listed from here: {error}")
    settings, registries = Hosts(entries), Registries(lambda: entries)
    asked = sorted(host for host in hosts if not settings.settings(host).skip)
    answers = list(side_by_side(lambda host: registries.ping(host, time.monotonic() + DEFAULT_TIMEOUT), asked))
    if reachable := [host for host, answer in zip(asked, answers, strict=True) if answer is None]:
        yield Diagnosis("ok", "registries", f"{listing(reachable, 10)} answered this machine")
    for host, answer in zip(asked, answers, strict=True):
        if isinstance(answer, Unknown):
            fix = "If willrun's Pods fare no better, its images go unchecked. Give it a ca or a mirror, or skip it."
            if answer.cause is Cause.BLOCKED_ADDRESS:
                fix = f"To have its images checked, list {host} under registries in the policy."
            yield Diagnosis("warn", "registries", answer.detail, fix)


def _hosts_in_use(api: Api) -> Iterator[str]:
    for kind in _LONG_LIVED:
        for obj in api.items(kind):
            spec = dig(obj, *template_path(kind), "spec")
            for container in (*spec["containers"], *spec.get("initContainers", ())):
                with suppress(InvalidImageNameError):
                    yield parse_image_name(container.get("image") or "").host
