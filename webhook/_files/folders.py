"""What the files of a repository are: manifests, parts of a Helm chart, or parts of a Kustomize overlay."""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any

from webhook._files.documents import Document, parse_documents
from webhook._files.file_error import FileError
from webhook._files.text import KUSTOMIZATION_FILES, files_under, read_file
from webhook._model.objects import Json, dig

CHART_FILE = "Chart.yaml"
_CHART_FOLDERS = ("templates", "charts", "crds")
_RESOURCE_KEYS = ("resources", "bases", "components")


@dataclass(frozen=True, slots=True)
class Kustomization:
    file: Path
    is_component: bool = False
    resources: frozenset[Path] = frozenset()  # Manifests, and the folders of other kustomizations.
    others: frozenset[Path] = frozenset()  # Every other file that it names: patches, generators' inputs and so on.
    images: frozenset[str] = frozenset()  # The names of those that it replaces.


@dataclass(slots=True)
class Contents:
    manifests: list[Path] = field(default_factory=list)
    charts: list[Path] = field(default_factory=list)  # Their folders. No subcharts and no libraries.
    kustomizations: list[Kustomization] = field(default_factory=list)

    def overlays(self) -> list[Kustomization]:
        """Those that are deployed themselves, and not as a part of another."""
        parts = {resource for one in self.kustomizations for resource in one.resources}
        return [one for one in self.kustomizations if not one.is_component and _real(one.file.parent) not in parts]

    def unused(self) -> list[Kustomization]:
        """Those that no overlay leads to, such as an optional component."""
        left = {_real(one.file.parent): one for one in self.kustomizations}
        reached = [_real(overlay.file.parent) for overlay in self.overlays()]
        while reached:
            if found := left.pop(reached.pop(), None):
                reached += found.resources
        return list(left.values())

    def outside_kustomizations(self) -> list[Path]:
        resources = {resource for one in self.kustomizations for resource in one.resources}
        return [file for file in self.manifests if _real(file) not in resources]


def sort_out(paths: Sequence[Path], named: Collection[Path], excluded: Sequence[str] = ()) -> Contents:
    """A file is also looked at from the folders above it, since pre-commit names files one by one.

    Those that are `named` are meant as manifests, even beside a chart.
    """
    files = {_real(file): file for path in paths for file in files_under(path) if not _is_excluded(file, excluded)}
    is_chart, kustomization_in, folders_to = cache(_is_chart), cache(_kustomization_in), cache(_folders_to)
    charts: dict[Path, Path] = {}
    kustomizations: dict[Path, Kustomization] = {}
    rest = []
    for real, file in files.items():
        folders = [] if str(file) == "-" else folders_to(file.parent)
        if chart := next((top for top in folders if is_chart(top) and _is_in_chart(file, top, file in named)), None):
            charts.setdefault(_real(chart), chart)
            continue
        rest.append((real, file))
        for found in filter(None, map(kustomization_in, folders)):
            if real == _real(found.file) or real in found.resources or real in found.others:
                kustomizations.setdefault(_real(found.file), found)
    parts = {*kustomizations, *(other for one in kustomizations.values() for other in one.others)}
    return Contents(
        [file for real, file in rest if real not in parts or _is_malformed(kustomizations.get(real))],
        [chart for chart in charts.values() if dig(_first_document(chart / CHART_FILE), "type") != "library"],
        list(kustomizations.values()),
    )


def _is_excluded(file: Path, globs: Sequence[str]) -> bool:
    """A pattern may match any run of the path's parts, so that `tests` leaves out each folder of that name."""
    patterns = (glob.removeprefix("./").removeprefix("**/").strip("/") for glob in globs)
    return any(fnmatchcase(f"/{_nearby(file).as_posix()}/", f"*/{pattern}/*") for pattern in patterns)


def _nearby(file: Path) -> Path:
    return file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file


def _folders_to(folder: Path) -> list[Path]:
    """From the root down to `folder`, and relative if that is."""
    steps = (*reversed(_real(folder).parents), _real(folder))
    return [step if folder.is_absolute() else Path(os.path.relpath(step)) for step in steps]


def _is_chart(folder: Path) -> bool:
    return os.path.isfile(folder / CHART_FILE)  # noqa: PTH113 - Path.is_file raises where access is refused.


def _is_in_chart(file: Path, chart: Path, is_named: bool) -> bool:
    """A chart's folder can also hold plain manifests, such as examples or what `helm template` wrote."""
    first = _real(file).relative_to(_real(chart)).parts[0]
    if first in (CHART_FILE, *_CHART_FOLDERS):
        return True
    with suppress(FileError):
        return not is_named and (first.startswith("values") or b"{{" in read_file(file))
    return False


def _kustomization_in(folder: Path) -> Kustomization | None:
    file = next((folder / name for name in KUSTOMIZATION_FILES if os.path.isfile(folder / name)), None)  # noqa: PTH113
    if file is None:
        return None
    fields = _first_document(file)

    def paths(values: Iterable[Any]) -> frozenset[Path]:
        # A generator's file may be written as KEY=PATH.
        return frozenset(_real(folder / text.rpartition("=")[2]) for text in _texts(list(values)) if "\0" not in text)

    resources = paths(fields.get(key) for key in _RESOURCE_KEYS)
    others = paths(value for key, value in fields.items() if key not in _RESOURCE_KEYS) - resources
    images = fields["images"] if isinstance(fields.get("images"), list) else []
    names = frozenset(_texts([dig(image, "name") for image in images]))
    return Kustomization(file, fields.get("kind") == "Component", resources, others, names)


def _is_malformed(kustomization: Kustomization | None) -> bool:
    """Such a one is read like a manifest, which gives its fault a line and a cause."""
    return kustomization is not None and not _first_document(kustomization.file)


def _first_document(file: Path) -> Json:
    """Empty for a file that cannot be read."""
    with suppress(FileError):
        found = next(parse_documents(read_file(file), str(file)), None)
        if isinstance(found, Document) and isinstance(found.value, dict):
            return found.value
    return {}


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def _real(path: Path) -> Path:
    """Without following links: a linked file belongs to the folder that the link is in."""
    return Path(os.path.abspath(path))  # noqa: PTH100
