"""The policy in force, followed live in its ConfigMap."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from webhook._cluster.events import Event
from webhook._model.kinds import CONFIG_MAP
from webhook._model.objects import Json, dig, name_of, namespace_of
from webhook._policy.parse import POLICY_CONFIG_MAP, POLICY_KEY, PolicyError, parse_policy
from webhook._policy.schema import Policy

_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class PolicyState:
    policy: Policy
    is_valid: bool = True  # False while `policy` stands in for one that is broken, gone or unread.
    resource_version: str = ""


class PolicyStore:
    """A Store for the one ConfigMap. Until it has seen a good policy, it holds `mode: audit`."""

    def __init__(self, emit: Callable[[Event], None], *, is_required: bool) -> None:
        self.state = PolicyState(Policy(mode="audit"), is_valid=False)
        self._emit = emit
        self._means_defaults = not is_required  # What no ConfigMap means, until there has been one.

    def replace(self, objects: Iterable[Json]) -> None:
        if found := list(objects):
            self.put(found[0])
        elif self._means_defaults:
            self.state = PolicyState(Policy())
        else:
            self.delete({})

    def put(self, obj: Json) -> None:
        self._means_defaults = False
        version = dig(obj, "metadata", "resourceVersion") or ""
        if version and version == self.state.resource_version:
            return
        try:
            text = dig(obj, "data", POLICY_KEY)
            if text is None:
                raise PolicyError(f"the ConfigMap has no key {POLICY_KEY}")
            self.state = PolicyState(parse_policy(text, POLICY_KEY), resource_version=version)
            _log.info("the policy is in force, in mode %s", self.state.policy.mode)
        except PolicyError as error:
            self.state = replace(self.state, is_valid=False, resource_version=version)
            problems = "; ".join(str(error).splitlines())
            _log.error("the policy is invalid, so mode %s stays in force: %s", self.state.policy.mode, problems)
            regarding = {
                "apiVersion": "v1",
                "kind": CONFIG_MAP.name,
                "name": name_of(obj),
                "uid": dig(obj, "metadata", "uid"),
            }
            message = f"The policy is invalid and was not applied: {problems}"
            self._emit(Event(namespace_of(obj), regarding, "invalid-policy", message, version))

    def delete(self, obj: Json) -> None:
        self.state = replace(self.state, is_valid=False, resource_version="")
        _log.error("there is no ConfigMap %s, so mode %s stays in force", POLICY_CONFIG_MAP, self.state.policy.mode)
