"""The three parts of a template that willrun may change, and the patch that changes them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from webhook._model.objects import Json, Path, pointer
from webhook._model.workload import Workload
from webhook._mutations.record import RECORD_ANNOTATION, Pin, Record, unpinned


@dataclass(slots=True)
class Draft:
    images: dict[str, str]  # By ImageUse.key. An image that is not listed stays as it is.
    tolerations: list[Json]
    record: str | None

    @classmethod
    def of(cls, workload: Workload) -> "Draft":
        return cls({}, workload.tolerations, workload.pod_annotations.get(RECORD_ANNOTATION))

    @classmethod
    def changing(cls, workload: Workload, ours: Record, wanted: Record) -> "Draft":
        """With the changes in `wanted` in place of those in `ours`. What stays keeps its position."""
        staying = [one for one in workload.tolerations if one in wanted.tolerations or one not in ours.tolerations]
        added = [one for one in wanted.tolerations if one not in staying]
        return cls(repinned(workload, ours.pins, wanted.pins), staying + added, wanted.encode())

    def patch(self, workload: Workload) -> list[Json]:
        """JSON Patch operations. One that cannot be applied fails the request even when we fail open."""
        images = (
            _operation("replace", use.path, self.images[use.key])
            for use in workload.images
            if self.images.get(use.key, use.text) != use.text
        )
        return [*images, *self._patch_tolerations(workload), *self._patch_record(workload)]

    def _patch_tolerations(self, workload: Workload) -> Iterator[Json]:
        path, current, wanted = (*workload.spec_path, "tolerations"), workload.tolerations, self.tolerations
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

    def _patch_record(self, workload: Workload) -> Iterator[Json]:
        if self.record == workload.pod_annotations.get(RECORD_ANNOTATION):
            return
        path, metadata = (*workload.template_path, "metadata"), workload.template.get("metadata")
        if self.record is None:
            yield _operation("remove", (*path, "annotations", RECORD_ANNOTATION))
        elif metadata is None:
            yield _operation("add", path, {"annotations": {RECORD_ANNOTATION: self.record}})
        elif metadata.get("annotations") is None:
            yield _operation("add", (*path, "annotations"), {RECORD_ANNOTATION: self.record})
        else:
            yield _operation("add", (*path, "annotations", RECORD_ANNOTATION), self.record)


def repinned(workload: Workload, held: Mapping[str, Pin], wanted: Mapping[str, Pin]) -> dict[str, str]:
    """The images that have a pin in `held` or `wanted`, with only the latter."""
    return {
        use.key: unpinned(use.text, held.get(use.key)) + (f"@{wanted[use.key].digest}" if use.key in wanted else "")
        for use in workload.images
        if use.key in held or use.key in wanted
    }


def _operation(op: str, path: Path, value: object = None) -> Json:
    return {"op": op, "path": pointer(path), **({} if op == "remove" else {"value": value})}
