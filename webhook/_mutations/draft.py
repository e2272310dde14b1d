"""The three parts of a template that willrun may change, and the patch that changes them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from webhook._model.objects import Json, Path, pointer
from webhook._model.pod_template import PodTemplate
from webhook._mutations.record import RECORD_ANNOTATION, Pin, Record, unpinned


@dataclass(slots=True)
class Draft:
    images: dict[str, str]  # By ImageUse.key. An image that is not listed stays as it is.
    tolerations: list[Json]
    record: str | None

    @classmethod
    def of(cls, template: PodTemplate) -> "Draft":
        return cls({}, template.tolerations, template.annotations.get(RECORD_ANNOTATION))

    @classmethod
    def changing(cls, template: PodTemplate, ours: Record, wanted: Record) -> "Draft":
        """With the changes in `wanted` in place of those in `ours`. What stays keeps its position."""
        staying = [one for one in template.tolerations if one in wanted.tolerations or one not in ours.tolerations]
        added = [one for one in wanted.tolerations if one not in staying]
        return cls(repinned(template, ours.pins, wanted.pins), staying + added, wanted.encode())

    def patch(self, template: PodTemplate) -> list[Json]:
        """JSON Patch operations. One that cannot be applied fails the request even when we fail open."""
        images = (
            _operation("replace", use.path, self.images[use.key])
            for use in template.images
            if self.images.get(use.key, use.text) != use.text
        )
        return [*images, *self._patch_tolerations(template), *self._patch_record(template)]

    def _patch_tolerations(self, template: PodTemplate) -> Iterator[Json]:
        path, current, wanted = (*template.spec_path, "tolerations"), template.tolerations, self.tolerations
        if current == wanted:
            return
        if not current or not wanted:
            yield _operation("add", path, wanted) if wanted else _operation("remove", path)
            return
        kept: list[int] = []  # Positions in `wanted` of the entries that stay.
        for toleration in current:
            try:
                kept.append(wanted.index(toleration, kept[-1] + 1 if kept else 0))
            except ValueError:
                yield _operation("remove", (*path, len(kept)))
        present = set(kept)
        for position, toleration in enumerate(wanted):
            if position not in present:
                yield _operation("add", (*path, position if kept and position < kept[-1] else "-"), toleration)

    def _patch_record(self, template: PodTemplate) -> Iterator[Json]:
        if self.record == template.annotations.get(RECORD_ANNOTATION):
            return
        path, metadata = (*template.path, "metadata"), template.raw.get("metadata")
        if self.record is None:
            yield _operation("remove", (*path, "annotations", RECORD_ANNOTATION))
        elif metadata is None:
            yield _operation("add", path, {"annotations": {RECORD_ANNOTATION: self.record}})
        elif metadata.get("annotations") is None:
            yield _operation("add", (*path, "annotations"), {RECORD_ANNOTATION: self.record})
        else:
            yield _operation("add", (*path, "annotations", RECORD_ANNOTATION), self.record)


def repinned(template: PodTemplate, held: Mapping[str, Pin], wanted: Mapping[str, Pin]) -> dict[str, str]:
    """The images that have a pin in `held` or `wanted`, with only the latter."""
    return {
        use.key: unpinned(use.text, held.get(use.key)) + (f"@{wanted[use.key].digest}" if use.key in wanted else "")
        for use in template.images
        if use.key in held or use.key in wanted
    }


def _operation(op: str, path: Path, value: object = None) -> Json:
    return {"op": op, "path": pointer(path), **({} if op == "remove" else {"value": value})}
