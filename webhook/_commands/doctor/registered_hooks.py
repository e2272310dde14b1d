"""Does the API server know both hooks, reach them and trust their certificate?"""

import base64
import socket
import ssl
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

from cryptography import x509

from webhook._certs.controller import CONFIGURATION_NAME, SECRET_NAME
from webhook._certs.rotation import State
from webhook._cluster.api import DEFAULT_TIMEOUT, Api, ApiError
from webhook._commands.doctor.diagnosis import Diagnosis
from webhook._commands.doctor.probe_pod import PROBE_POD
from webhook._model import kinds
from webhook._model.objects import Json, condition, dig, labels_of, selects

_ROUTES = {"/mutate": kinds.MUTATING_WEBHOOKS, "/validate": kinds.VALIDATING_WEBHOOKS}
_EXPIRES_SOON = timedelta(days=14)


def examine_hooks(api: Api, own_namespace: str, probe_namespace: str | None) -> Iterator[Diagnosis]:
    hooks: dict[str, Json] = {}
    for route, kind in _ROUTES.items():
        if found := dig(api.get(kind, "", CONFIGURATION_NAME), "webhooks"):
            hooks[route] = found[0]
        else:
            fact = f"there is no {kind.name} {CONFIGURATION_NAME}, so nothing calls it"
            yield Diagnosis("fail", route, fact, "Apply willrun's manifests, or install its chart.")
    if not hooks:
        return

    namespace = probe_namespace or next((name for name in (api.namespace,) if _covers(api, hooks, name)), "default")
    answered: set[str] = set()
    try:
        _, warnings = api.exchange("POST", api.path(kinds.POD, namespace), {"dryRun": "All"}, PROBE_POD, timeout=70)
    except ApiError as error:
        is_ours = "willrun.dev" in str(error)
        fix = _revive(api, own_namespace) if is_ours else "Name a namespace where you may create Pods with -n."
        yield Diagnosis("fail", "dry run", f"a Pod in {namespace} was refused: {error}", fix)
    else:
        answered = {route for route in hooks if any(f"willrun: {route} answered" in line for line in warnings)}
        for route, hook in hooks.items():
            if route in answered:
                yield Diagnosis("ok", route, f"it answered a dry run in {namespace}")
            elif not _covers(api, {route: hook}, namespace):
                yield Diagnosis("fail", route, f"its namespaceSelector leaves out {namespace}", "Name another with -n.")
            else:
                fact = f"it did not answer a dry run in {namespace}, so workloads are admitted without it"
                yield Diagnosis("fail", route, fact, _revive(api, own_namespace))
    yield from dict.fromkeys(
        _certificate(api, hook["clientConfig"], route in answered) for route, hook in hooks.items()
    )


def _covers(api: Api, hooks: dict[str, Json], namespace: str) -> bool:
    labels = {"kubernetes.io/metadata.name": namespace}
    with suppress(ApiError):
        labels |= labels_of(api.get(kinds.NAMESPACE, "", namespace) or {})
    return all(selects(hook.get("namespaceSelector") or {}, labels) for hook in hooks.values())


def _revive(api: Api, namespace: str) -> str:
    with suppress(ApiError):
        deployment = api.get(kinds.DEPLOYMENT, namespace, "willrun")
        if deployment is None:
            return f"There is no Deployment {namespace}/willrun. Start the server, or pass --policy-namespace."
        if not dig(deployment, "status", "readyReplicas"):
            why = condition(deployment, "ReplicaFailure").get("message") or "no replica is ready"
            return f"Deployment {namespace}/willrun: {why}. See: kubectl -n {namespace} describe pods"
    return f"Let the control plane reach willrun's Pods, and see: kubectl -n {namespace} logs deployment/willrun"


def _certificate(api: Api, client: Json, answered: bool) -> Diagnosis:
    bundle = base64.b64decode(client.get("caBundle") or "")
    try:
        expiry = max(authority.not_valid_after_utc for authority in x509.load_pem_x509_certificates(bundle))
    except ValueError:
        if answered:
            return Diagnosis("ok", "certificate", "the API server trusts it through its own roots")
        fix = "willrun fills it in once it runs; with a certificate of your own, set it to that CA."
        return Diagnosis("fail", "certificate", "the webhook configuration has no usable caBundle", fix)
    left = expiry - datetime.now(UTC)
    if left < _EXPIRES_SOON:
        fact = f"its CA {'expires' if left > timedelta() else 'expired'} on {expiry:%Y-%m-%d}"
        return Diagnosis("warn" if answered else "fail", "certificate", fact, "Renew it, or see why willrun has not.")
    if answered:
        return Diagnosis("ok", "certificate", f"the API server trusts it; its CA is valid until {expiry:%Y-%m-%d}")
    is_trusted = (
        _served_at_url(client["url"], bundle) if "url" in client else _in_secret(api, client["service"], bundle)
    )
    if is_trusted is None:
        return Diagnosis("warn", "certificate", "it cannot be examined from here while the hook does not answer")
    if is_trusted:
        return Diagnosis("ok", "certificate", "it matches the caBundle, so it is not why the hook does not answer")
    fact = "the API server does not trust it: it has expired, has another name, or is not signed by the caBundle"
    return Diagnosis("fail", "certificate", fact, "Renew it, or set the caBundle to the CA that signed it.")


def _served_at_url(url: str, bundle: bytes) -> bool | None:
    address = urlsplit(url)
    try:
        context = ssl.create_default_context(cadata=bundle.decode(errors="ignore"))
        with (
            socket.create_connection((address.hostname, address.port or 443), DEFAULT_TIMEOUT) as connection,
            context.wrap_socket(connection, server_hostname=address.hostname),
        ):
            return True
    except ssl.SSLCertVerificationError:
        return False
    except OSError:
        return None


def _in_secret(api: Api, service: Json, bundle: bytes) -> bool | None:
    with suppress(ApiError):
        if data := dig(api.get(kinds.SECRET, service["namespace"], SECRET_NAME), "data"):
            as_trusted = data | {"ca.crt": base64.b64encode(bundle).decode()}
            return bool(State.decode(as_trusted, f"{service['name']}.{service['namespace']}.svc", datetime.now(UTC)))
    return None
