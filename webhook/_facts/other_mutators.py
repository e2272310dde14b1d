"""Other people's mutating webhooks and policies, which may change an object after it is written."""

from collections.abc import Callable, Iterator

from webhook._facts.controller_pods import pod_for
from webhook._facts.facts import Facts
from webhook._facts.queries import List
from webhook._model.kinds import MUTATING_POLICY, MUTATING_WEBHOOKS, NAMESPACE, POD, Kind
from webhook._model.knowledge import Unknown
from webhook._model.objects import Json, dig, labels_of, name_of, selects
from webhook._model.pod_template import PodTemplate
from webhook._model.workload import Workload

_OUR_HOOK = "mutate.willrun.dev"


def webhooks_on(kind: Kind, configurations: tuple[Json, ...]) -> Iterator[tuple[str, Json]]:
    """Those that are called when such an object is created, each with its name."""
    for configuration in configurations:
        for hook in configuration.get("webhooks") or ():
            if hook.get("name") != _OUR_HOOK and _covers(hook.get("rules"), kind):
                yield f"{hook.get('name')} (in {name_of(configuration)})", hook


def mutators_of_pod(
    workload: Workload, template: PodTemplate, facts: Facts, *, only_if: Callable[[Json], bool] = bool
) -> list[str] | Unknown:
    """By name. Conditions in CEL are taken to match."""
    configurations = facts.ambient(List(MUTATING_WEBHOOKS), fresh=facts.strict)
    policies = facts.ambient(List(MUTATING_POLICY))
    if isinstance(configurations, Unknown):
        return configurations
    if isinstance(policies, Unknown):
        return policies
    candidates = list(webhooks_on(POD, configurations))
    for policy in policies:
        constraints = dig(policy, "spec", "matchConstraints") or {}
        if _covers(constraints.get("resourceRules"), POD):
            candidates.append((f"{MUTATING_POLICY.name} {name_of(policy)}", constraints))
    namespace, labels = workload.namespace, labels_of(pod_for(workload, template))
    found = facts.ambient(List(NAMESPACE, name=namespace))
    # A namespace that is yet to be created may get any labels.
    around = None if isinstance(found, Unknown) or not found else labels_of(found[0])
    return [
        name
        for name, match in candidates
        if only_if(match)
        and selects(match.get("objectSelector") or {}, labels)
        and (
            around is None
            or selects(match.get("namespaceSelector") or {}, {"kubernetes.io/metadata.name": namespace, **around})
        )
    ]


def is_aimed_and_fails_open(hook: Json) -> bool:
    """Such a webhook is meant for the Pods that it matches. When it is down, they come back untouched and unrefused."""
    selectors = [hook.get(field) or {} for field in ("namespaceSelector", "objectSelector")]
    return hook.get("failurePolicy") == "Ignore" and any(
        selector.get("matchLabels")
        or any(term.get("operator") in ("In", "Exists") for term in selector.get("matchExpressions") or ())
        for selector in selectors
    )


def _covers(rules: list[Json] | None, kind: Kind) -> bool:
    wanted = {"apiGroups": kind.group, "resources": kind.plural, "operations": "CREATE"}
    return any(
        all({value, f"{value}/*", "*", "*/*"} & set(rule.get(field) or ()) for field, value in wanted.items())
        for rule in rules or ()
    )
