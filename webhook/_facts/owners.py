"""Who made a workload, and who keeps it."""

from typing import NamedTuple

from webhook._facts.facts import Facts
from webhook._model.kinds import CUSTOM_WORKLOADS, WORKLOADS, kind_of
from webhook._model.knowledge import Unknown
from webhook._model.objects import Json, annotations_of, controller_of, dig, labels_of
from webhook._model.workload import Workload

_MANAGED_BY = "app.kubernetes.io/managed-by"
_GITOPS_KEYS = (
    "argocd.argoproj.io/tracking-id",
    "argocd.argoproj.io/instance",
    "kustomize.toolkit.fluxcd.io/name",
    "helm.toolkit.fluxcd.io/name",
)
_GITOPS_MANAGERS = ("argocd", "kustomize-controller", "helm-controller", "flux")
_TERRAFORM_MANAGERS = ("terraform", "hashicorp", "opentofu")
_LONGEST_CHAIN = 4  # Pod, Job, CronJob and its operator. Owner references can also form a cycle.


class Owners(NamedTuple):
    top: Json  # The highest owner that could be read; the workload itself when it has no controller.
    above: Json | None  # The reference to that owner's own controller, where the chain goes on out of sight.
    gap: Unknown | None = None

    @property
    def is_under_operator(self) -> bool:
        """Whether a controller in the chain is not a built-in kind."""
        return self.above is not None and kind_of(self.above.get("apiVersion"), self.above.get("kind")) not in WORKLOADS

    @property
    def is_broken(self) -> bool:
        """Whether a built-in owner is gone or could not be read."""
        return self.above is not None and not self.is_under_operator

    @property
    def top_reference(self) -> Json:
        source = self.above or {**self.top, **(self.top.get("metadata") or {})}
        return {field: source.get(field) for field in ("apiVersion", "kind", "name", "uid")}


def read_owners(workload: Workload, facts: Facts) -> Owners:
    top, above = workload.raw, workload.controller
    for _ in range(_LONGEST_CHAIN):
        if above is None or (kind := kind_of(above.get("apiVersion"), above.get("kind"))) not in WORKLOADS:
            break
        assert kind is not None
        owner = facts.get(kind, workload.namespace, above.get("name") or "")
        if isinstance(owner, dict) and not _is(owner, above):
            owner = facts.get(kind, workload.namespace, above.get("name") or "", fresh=True)
        if isinstance(owner, Unknown):
            return Owners(top, above, owner)
        if owner is None or not _is(owner, above):
            break
        top, above = owner, controller_of(owner)
    return Owners(top, above)


def is_reconciled(obj: Json) -> bool:
    """Whether something compares the stored object with its own copy, and reverts what differs."""
    managers = _managers(obj)
    return (
        _is_gitops(obj, managers)
        or any(name.startswith(_TERRAFORM_MANAGERS) or name.endswith("operator") for name in managers)
        or any(
            kind_of(owner.get("apiVersion"), owner.get("kind")) in (None, *CUSTOM_WORKLOADS)
            for owner in dig(obj, "metadata", "ownerReferences") or ()
        )
    )


def is_part_of_release(obj: Json) -> bool:
    """Whether Helm, Argo CD or Flux applies it, together with other objects that may come next."""
    managers = _managers(obj)
    return "helm" in managers or "meta.helm.sh/release-name" in annotations_of(obj) or _is_gitops(obj, managers)


def _is(owner: Json, reference: Json) -> bool:
    return dig(owner, "metadata", "uid") in (None, reference.get("uid"))


def _managers(obj: Json) -> list[str]:
    # Only what is stored counts, not the requester: the answer must be the same later, when its Pods are made.
    entries = dig(obj, "metadata", "managedFields") or ()
    names = [entry.get("manager") for entry in entries if not entry.get("subresource")]
    return [name.lower() for name in (*names, labels_of(obj).get(_MANAGED_BY)) if name]


def _is_gitops(obj: Json, managers: list[str]) -> bool:
    labels, annotations = labels_of(obj), annotations_of(obj)
    return any(key in labels or key in annotations for key in _GITOPS_KEYS) or any(
        name.startswith(_GITOPS_MANAGERS) for name in managers
    )
