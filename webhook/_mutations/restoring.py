"""Putting back what an apply dropped. Nothing here depends on the policy, the nodes or a registry."""

from webhook._model.workload import Workload
from webhook._mutations.draft import Draft, repinned
from webhook._mutations.record import EMPTY, RECORD_ANNOTATION, Record, in_effect, unpinned


def as_stored(workload: Workload, old: Workload, record: Record | None = None) -> Draft:
    """The stored template, for the same manifest again; with the pins of `record`, if given."""
    if record is None and workload.template.raw == old.template.raw:
        return Draft.of(workload.template)
    stored, text = in_effect(old.template), old.template.annotations.get(RECORD_ANNOTATION)
    if record and record != stored:
        stored, text = record, record.encode()
    return Draft(
        repinned(workload.template, in_effect(workload.template).pins, stored.pins), old.template.tolerations, text
    )


def with_parts_of(workload: Workload, old: Workload) -> Draft:
    """For any update of a Pod or Job, whose spec may hardly change."""
    stored = in_effect(old.template)
    if stored == EMPTY:
        return Draft.of(workload.template)
    before = {use.key: unpinned(use.text, stored.pins.get(use.key)) for use in old.template.images}
    images = {
        use.key: f"{use.text}@{pin.digest}"
        for use in workload.template.images
        if (pin := stored.pins.get(use.key)) and "@" not in use.text and use.text in (pin.image, before[use.key])
    }
    tolerations = workload.template.tolerations
    if dropped := [toleration for toleration in stored.tolerations if toleration not in tolerations]:
        tolerations = tolerations + dropped
        if len(tolerations) == len(old.template.tolerations) and all(
            entry in tolerations for entry in old.template.tolerations
        ):
            tolerations = old.template.tolerations
    return Draft(images, tolerations, old.template.annotations[RECORD_ANNOTATION])
