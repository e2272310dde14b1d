"""Running Helm and Kustomize, and leading each object that they print back to its source file."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from webhook._files.documents import Document, parse_documents
from webhook._files.file_error import FileError
from webhook._files.folders import CHART_FILE
from webhook._files.text import decode, read_file
from webhook._files.unreadable import Unreadable
from webhook._model.objects import Json, annotations_of, dig, name_of

SECONDS_EACH = 120
_HELM_SOURCE = re.compile(r"^---\n# Source: [^/\n]+/(.+)\n", re.MULTILINE)  # The first step is the chart's name.
_ORIGIN = "config.kubernetes.io/origin"
# Kustomize wraps the cause in a clause for each folder on the way, and first tries each folder as a file.
_KUSTOMIZE_WRAPPING = re.compile(r"(?s).*(?:recursed accumulation of|couldn't make target for) path '[^']*': ")

Rendered = Iterator[Document | Unreadable]


def render_chart(chart: Path, namespace: str, values: Sequence[Path]) -> Rendered:
    """Raises a FileError."""
    if not (helm := shutil.which("helm")):
        raise FileError(str(chart), None, "cannot render it: helm is not on the PATH")
    # Helm reads --values as one line of CSV.
    quoted = (str(file.absolute()).replace('"', '""') for file in values)
    options = ["--skip-tests", f"--namespace={namespace}", *(f'--values="{file}"' for file in quoted)]
    with tempfile.TemporaryDirectory(prefix="willrun-") as scratch:
        printed = _run([helm, "template", str(chart.absolute()), *options], chart, scratch)
    pieces = _HELM_SOURCE.split(printed)[1:]
    for template, text in zip(pieces[::2], pieces[1::2], strict=True):
        # A packed subchart's templates are no files.
        source = chart / (template if (chart / template).is_file() else CHART_FILE)
        yield from _without_lines(text, str(source))


def render_overlay(kustomization: Path) -> Rendered:
    """Raises a FileError."""
    folder = kustomization.parent
    if kubectl := shutil.which("kubectl"):
        command = [kubectl, "kustomize"]
    elif kustomize := shutil.which("kustomize"):
        command = [kustomize, "build"]
    else:
        raise FileError(str(folder), None, "cannot render it: neither kubectl nor kustomize is on the PATH")
    with tempfile.TemporaryDirectory(prefix="willrun-") as scratch:
        # Only a kustomization can ask where each object came from, so one of ours goes around the user's.
        around = Path(scratch).resolve()
        wrapper = {"resources": [os.path.relpath(folder.resolve(), around)], "buildMetadata": ["originAnnotations"]}
        (around / "kustomization.yaml").write_text(json.dumps(wrapper))
        printed = _run([*command, str(around)], folder, scratch)
    documents_of = cache(_documents_of)
    for found in _without_lines(printed, str(kustomization)):
        if isinstance(found, Document) and (origin := _take_origin(found.value)):
            source = os.path.normpath(folder / os.path.relpath(os.path.normpath(around / origin), folder.resolve()))
            yield _placed(found.value, source, documents_of(source))
        else:
            yield found


def _run(command: list[str], subject: Path, scratch: str) -> str:
    """With no plugins and no cluster. Kustomize runs plugins only when a flag asks for them."""
    env = os.environ | {"KUBECONFIG": os.devnull, "KUBERC": "off", "HELM_PLUGINS": scratch, "GIT_TERMINAL_PROMPT": "0"}
    name = f"{Path(command[0]).stem} {command[1]}"
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, env=env, timeout=SECONDS_EACH, check=False
        )
    except subprocess.TimeoutExpired as error:
        raise FileError(str(subject), None, f"{name} did not finish in {SECONDS_EACH} seconds") from error
    except OSError as error:
        raise FileError(str(subject), None, f"cannot run {name}: {error.strerror}") from error
    if done.returncode:
        raise FileError(str(subject), None, f"{name} failed: {_cause(decode(done.stderr)) or 'it gave no reason'}")
    return decode(done.stdout)


def _cause(complaint: str) -> str:
    """Without the warnings before it, or Helm's advice to pass a flag that willrun does not have."""
    cause = re.split(r"(?m)^[Ee]rror: ", complaint, maxsplit=1)[-1].partition("Use --debug flag")[0]
    return " ".join(_KUSTOMIZE_WRAPPING.sub("", cause, count=1).split())


def _without_lines(text: str, source: str) -> Rendered:
    """A line of the output would point at the wrong line of the source."""
    for found in parse_documents(text, source):
        if isinstance(found, Unreadable):
            yield Unreadable(FileError(source, None, found.error.cause), found.may_be)
        else:
            dropped = [FileError(source, None, error.cause) for error in found.dropped()]
            yield Document.without_lines(found.value, source, dropped)


def _take_origin(obj: Json) -> str | None:
    """None for what was generated, or came from a remote base."""
    note = next(parse_documents(annotations_of(obj).pop(_ORIGIN, ""), _ORIGIN), None)
    origin = note.value if isinstance(note, Document) else None
    return None if dig(origin, "repo") or "://" in (path := str(dig(origin, "path") or "")) else path


def _documents_of(source: str) -> list[Document]:
    with suppress(FileError):
        return [found for found in parse_documents(read_file(Path(source)), source) if isinstance(found, Document)]
    return []


def _placed(obj: Json, source: str, written: list[Document]) -> Document:
    """With the lines of the object as it is written, whose name may since have gained a prefix or a suffix."""
    alike = (one for one in written if dig(one.value, "kind") == obj.get("kind"))
    named = [one for one in alike if str(name_of(one.value)) in str(name_of(obj))]
    if not named:
        return Document.without_lines(obj, source)
    return max(named, key=lambda one: len(str(name_of(one.value)))).part((), obj)
