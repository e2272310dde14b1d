"""Where a Pod's volumes let it run."""

from collections.abc import Iterator

from webhook._facts.facts import Facts
from webhook._model.kinds import CLAIM, VOLUME
from webhook._model.knowledge import Unknown
from webhook._model.objects import dig
from webhook._model.pod_template import PodTemplate
from webhook._placement.constraints import Constraint, Source, Term, read_requirements


def volume_constraints(template: PodTemplate, facts: Facts, gaps: list[Unknown]) -> Iterator[Constraint]:
    for path, name in template.claims():
        found = facts.get(CLAIM, template.namespace, name)
        if isinstance(found, dict):
            is_bound = dig(found, "status", "phase") == "Bound"
            found = facts.get(VOLUME, "", dig(found, "spec", "volumeName") or "") if is_bound else None
        if isinstance(found, Unknown):
            gaps.append(found)
        elif terms := dig(found, "spec", "nodeAffinity", "required", "nodeSelectorTerms"):
            # A volume's affinity is tested against labels alone, so a term of only matchFields matches all.
            labels = tuple(read_requirements(term.get("matchExpressions")) for term in terms)
            if not any(term.get("matchFields") and not term.get("matchExpressions") for term in terms):
                either = tuple(dict.fromkeys((*labels, *map(_migrated, labels))))
                yield Constraint(Source.VOLUME, path, either, f"the volume of claim {name}")


def _migrated(term: Term) -> Term:
    """The scheduler translates the topology of an in-tree volume, whose labels newer nodes may not have."""
    return tuple(
        wanted._replace(key=wanted.key.replace("failure-domain.beta.kubernetes.io/", "topology.kubernetes.io/"))
        for wanted in term
    )
