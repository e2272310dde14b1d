from collections.abc import Iterator

from webhook._checks.framework.case import Case
from webhook._checks.framework.definition import Found, check
from webhook._facts.nodes import is_extended
from webhook._facts.queries import List
from webhook._model.edits import Fix, set_field
from webhook._model.findings import CheckId, Finding, Unchecked
from webhook._model.kinds import LIMIT_RANGE, RESOURCE_QUOTA
from webhook._model.knowledge import Unknown
from webhook._model.objects import Json, Path, dig, name_of
from webhook._model.pod_template import PodTemplate
from webhook._model.quantity import Amounts, format_quantity, parse_amounts
from webhook._placement.constraints import Requirement
from webhook._placement.fixes import shrink
from webhook._placement.place import Placement
from webhook._placement.resources import PodResources, limit_rules, read_resources, total

_Fault = tuple[Path, str, Fix]  # Where, the fact and the fix.
_COMPUTE = ("cpu", "memory")


@check(
    CheckId.EXCEEDS_QUOTA,
    summary="A LimitRange or ResourceQuota will refuse every Pod.",
    denies_when="Never.",
    false_alarms="A quota or LimitRange that the same release is about to change.",
)
def exceeds_quota(case: Case) -> Found:
    """The workload is accepted, and its controller then fails to create a single Pod. This covers a LimitRange's
    minimum, maximum and ratio, a default limit below the request, a quota smaller than one Pod, and a quota that
    demands requests or limits which a container lacks. What other Pods use now does not count.
    """
    template = case.template
    limit_ranges = case.facts.ambient(List(LIMIT_RANGE, template.namespace))
    quotas = case.facts.ambient(List(RESOURCE_QUOTA, template.namespace))
    if isinstance(limit_ranges, Unknown):
        yield Unchecked(CheckId.EXCEEDS_QUOTA, "the namespace's LimitRanges", limit_ranges)
        return
    if isinstance(quotas, Unknown):
        yield Unchecked(CheckId.EXCEEDS_QUOTA, "the namespace's quotas", quotas)
        quotas = ()
    if not limit_ranges and not quotas:
        return
    if isinstance(case.placement, Placement):
        resources = case.placement.demand.resources
    else:
        resources = read_resources(template, limit_ranges, template.overhead)
    faults = list(_against_limit_ranges(template, resources, limit_ranges))
    for quota in quotas:
        if _is_in_scope(template, resources, quota.get("spec") or {}):
            faults += _against_quota(template, resources, quota)
    for path, fact, fix in faults:
        yield Finding(CheckId.EXCEEDS_QUOTA, path, fact, fix, subject=fact)


def _against_limit_ranges(template: PodTemplate, resources: PodResources, ranges: tuple[Json, ...]) -> Iterator[_Fault]:
    for written, container in zip(template.containers, resources.containers, strict=True):
        for name, request in written.requests.items():
            if name not in written.limits and request > container.limits.get(name, request):
                path, asked = (*container.path, "resources", "limits", name), format_quantity(name, request)
                default = format_quantity(name, container.limits[name])
                fact = f"Container {container.name} requests {asked} {name}, above the default limit of {default}."
                yield path, fact, set_field(path, asked)
        for owner, rule in limit_rules(ranges, "Container"):
            who = f"container {container.name}"
            yield from _against_rule(owner, rule, who, container.path, container.requests, container.limits)
    if ranges:
        yield from _against_pod_level(template, resources)
    for owner, rule in limit_rules(ranges, "Pod"):
        yield from _against_rule(owner, rule, "the Pod", None, resources.requests(), resources.limits(), template)


def _against_pod_level(template: PodTemplate, resources: PodResources) -> Iterator[_Fault]:
    """The API server holds containers to the Pod's own figures after LimitRanger has filled in theirs."""
    at = (*template.spec_path, "resources")
    for name, own in resources.pod_requests.items():
        if (summed := total(resources.containers, "requests").get(name, 0)) > own:
            fact = (
                f"With LimitRange defaults the containers request {format_quantity(name, summed)} {name}, "
                f"above the Pod's own request of {format_quantity(name, own)}."
            )
            yield (*at, "requests", name), fact, tuple(shrink(template, resources, name, own))
    for name, own in resources.pod_limits.items():
        if (most := max(one.limits.get(name, 0) for one in resources.containers if not one.is_init)) > own:
            limit, request = format_quantity(name, most), format_quantity(name, resources.pod_requests[name])
            fact = (
                f"A container's default {name} limit of {limit} is above the Pod's own of {format_quantity(name, own)}."
            )
            # Left out, the Pod's request would rise with its limit.
            held = [] if name in template.pod_requests else [set_field((*at, "requests", name), request)]
            yield (*at, "limits", name), fact, (*held, set_field((*at, "limits", name), limit))


def _against_rule(
    owner: str,
    rule: Json,
    who: str,
    at: Path | None,
    requests: Amounts,
    limits: Amounts,
    pod: PodTemplate | None = None,
) -> Iterator[_Fault]:
    def fault(field: str, name: str, demand: str, bound: int) -> _Fault:
        actual = (requests if field == "requests" else limits).get(name)
        has, allowed = "none" if actual is None else format_quantity(name, actual), format_quantity(name, bound)
        fact = f"LimitRange {owner} wants {name} {field} of {demand} {allowed} for {who}, which has {has}."
        if pod:
            return (
                (*pod.spec_path, "containers"),
                fact,
                f"Make the containers' {name} {field} total {demand} {allowed}.",
            )
        path = (*(at or ()), "resources", field, name)
        return path, fact, set_field(path, allowed)

    for name, least in parse_amounts(rule.get("min")).items():
        if requests.get(name, -1) < least:
            yield fault("requests", name, "at least", least)
        elif limits.get(name, least) < least:
            yield fault("limits", name, "at least", least)
    for name, most in parse_amounts(rule.get("max")).items():
        if limits.get(name, most + 1) > most:
            yield fault("limits", name, "at most", most)
        elif requests.get(name, 0) > most:
            yield fault("requests", name, "at most", most)
    for name, ratio in parse_amounts(rule.get("maxLimitRequestRatio")).items():
        if not requests.get(name):
            yield fault("requests", name, "at least", max(-(-limits.get(name, 0) * 1000 // max(ratio, 1)), 1))
        elif not 0 < limits.get(name, 0) * 1000 <= requests[name] * ratio:
            yield fault("limits", name, "at most", requests[name] * ratio // 1000)


def _against_quota(template: PodTemplate, resources: PodResources, quota: Json) -> Iterator[_Fault]:
    limits = resources.limits()
    usage = {
        "requests": resources.with_overhead(resources.requests()),
        "limits": {name: amount for name, amount in resources.with_overhead(limits).items() if name in limits},
    }
    owner, path = f"ResourceQuota {name_of(quota)}", (*template.spec_path, "containers")
    for entry, hard in parse_amounts(dig(quota, "spec", "hard")).items():
        if entry in ("pods", "count/pods") and not hard:
            yield path, f"{owner} allows no Pods.", f"Raise {entry} in {owner}."
        field = "limits" if entry.startswith("limits.") else "requests"
        name = entry.removeprefix(f"{field}.")
        if is_extended(name) and entry != f"requests.{name}":
            continue  # Quota counts a device under no other name.
        if name in _COMPUTE and not (resources.pod_requests or resources.pod_limits):
            for container in resources.containers:
                if name not in getattr(container, field):
                    fact = f"{owner} limits {entry}, so container {container.name} must set it."
                    at = (*container.path, "resources", field, name)
                    yield at, fact, f"Set resources.{field}.{name} there, or give the namespace a LimitRange default."
        if usage[field].get(name, 0) > hard:
            needs, allowed = format_quantity(name, usage[field][name]), format_quantity(name, hard)
            fact = f"One Pod needs {entry}={needs}; {owner} allows {allowed} in all."
            yield path, fact, f"Lower the Pod's {name} {field} to {allowed} or less, or raise the quota."


def _is_in_scope(template: PodTemplate, resources: PodResources, quota: Json) -> bool:
    terminates = template.spec.get("activeDeadlineSeconds") is not None
    best_effort = not any(
        amounts.get(name) for amounts in (resources.requests(), resources.limits()) for name in _COMPUTE
    )
    holds = {
        "Terminating": terminates,
        "NotTerminating": not terminates,
        "BestEffort": best_effort,
        "NotBestEffort": not best_effort,
    }
    scopes = [{"scopeName": name, "operator": "Exists"} for name in quota.get("scopes") or ()]
    return all(
        Requirement("", scope["operator"], tuple(scope.get("values") or ())).holds(
            template.spec.get("priorityClassName") or None
        )
        if scope["scopeName"] == "PriorityClass"
        else holds.get(scope["scopeName"], False)
        for scope in (*scopes, *(dig(quota, "scopeSelector", "matchExpressions") or ()))
    )
