"""What the checks on Secrets and SecretProviderClasses share, so that one fault gets one finding."""

from webhook._checks.framework.case import Case
from webhook._facts.queries import List
from webhook._model.kinds import SECRET_PROVIDER_CLASS
from webhook._model.knowledge import Unknown
from webhook._model.objects import dig, name_of, namespace_of


def other_namespaces_with(class_name: str, case: Case) -> list[str]:
    # Asked afresh: this runs only for a class that is absent, and its CRD may be younger than the cache.
    found = case.facts.list(List(SECRET_PROVIDER_CLASS, name=class_name), fresh=case.facts.strict)
    if isinstance(found, Unknown):
        return []
    return sorted({namespace_of(other) for other in found} - {case.template.namespace})


def classes_that_sync(secret_name: str, case: Case) -> list[str] | Unknown:
    """The classes of this namespace that create the Secret while they are mounted."""
    found = case.facts.ambient(List(SECRET_PROVIDER_CLASS, case.template.namespace), fresh=case.facts.strict)
    if isinstance(found, Unknown):
        return found
    return [
        name_of(provider_class)
        for provider_class in found
        if any(synced.get("secretName") == secret_name for synced in dig(provider_class, "spec", "secretObjects") or ())
    ]
