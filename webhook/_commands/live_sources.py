"""A scan's facts and policy, from a live cluster. Apart from sources.py because its client is slow to import."""

import os

from webhook._cluster.api import Api, ApiError
from webhook._cluster.live import LiveCluster
from webhook._commands.sources import PolicyChoice, Sources
from webhook._model.kinds import CONFIG_MAP
from webhook._model.objects import dig
from webhook._policy.parse import POLICY_CONFIG_MAP, POLICY_KEY, PolicyError, parse_policy
from webhook._policy.rules import without_sign_in
from webhook._policy.schema import Policy


def from_cluster(api: Api, choice: PolicyChoice) -> Sources:
    notes: list[str] = []
    policy = choice.with_flags(choice.from_file() or policy_in_force(api, choice.namespace, notes))
    cluster = LiveCluster(api)
    cluster.load()
    return Sources(cluster, policy, choice.namespace, notes, api)


def policy_in_force(api: Api, namespace: str, notes: list[str]) -> Policy:
    """Adds to `notes` where it has to make do."""
    # Set in the shipped Pods, where the policy's programs and identities are at home.
    is_installed = os.environ.get("WILLRUN_REQUIRE_POLICY") == "true"
    try:
        policy = stored_policy(api, namespace)
    except ApiError as error:
        if error.status != 403:
            raise
        notes.append(f"You may not read {namespace}/{POLICY_CONFIG_MAP}, so the defaults were used. Pass --policy.")
        return Policy()
    if policy is None:
        return Policy(mode="audit") if is_installed else Policy()
    return policy if is_installed else without_sign_in(policy)


def stored_policy(api: Api, namespace: str) -> Policy | None:
    config_map = api.get(CONFIG_MAP, namespace, POLICY_CONFIG_MAP)
    if config_map is None:
        return None
    source, text = f"{namespace}/{POLICY_CONFIG_MAP}", dig(config_map, "data", POLICY_KEY)
    if text is None:
        raise PolicyError(f"{source}: the ConfigMap has no key {POLICY_KEY}")
    return parse_policy(text, source)
