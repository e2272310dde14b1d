"""Putting back what an apply dropped. Nothing here depends on the policy, the nodes or a registry."""

from webhook._model.workload import Workload
from webhook._mutations.draft import Draft, repinned
from webhook._mutations.record import EMPTY, RECORD_ANNOTATION, Record, in_effect, unpinned


def as_stored(workload: Workload, old: Workload, record: Record | None = None) -> Draft:
    """The stored template, for the same manifest again; with the pins of `record`, if given."""
    if record is None and workload.template == old.template:
        return Draft.of(workload)
    stored, text = in_effect(old), old.pod_annotations.get(RECORD_ANNOTATION)
    if record and record != stored:
        stored, text = record, record.encode()
    return Draft(repinned(workload, in_effect(workload).pins, stored.pins), old.tolerations, text)


def with_parts_of(workload: Workload, old: Workload) -> Draft:
    """For any update of a Pod or Job, whose spec may hardly change."""
    stored = in_effect(old)
    if stored == EMPTY:
        return Draft.of(workload)
    before = {use.key: unpinned(use.text, stored.pins.get(use.key)) for use in old.images}
    images = {
        use.key: f"{use.text}@{pin.digest}"
        for use in workload.images
        if (pin := stored.pins.get(use.key)) and "@" not in use.text and use.text in (pin.image, before[use.key])
    }
    tolerations = workload.tolerations
    if dropped := [toleration for toleration in stored.tolerations if toleration not in tolerations]:
        tolerations = tolerations + dropped
        if len(tolerations) == len(old.tolerations) and all(entry in tolerations for entry in old.tolerations):
            tolerations = old.tolerations
    return Draft(images, tolerations, old.pod_annotations[RECORD_ANNOTATION])
