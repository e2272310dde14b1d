"""From a path or a stream to text."""

import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from webhook._files.file_error import FileError
from webhook._files.limits import MAX_BYTES, MIB

SUFFIXES = (".yaml", ".yml", ".json")
KUSTOMIZATION_FILES = ("kustomization.yaml", "kustomization.yml", "Kustomization")
STDIN = "<stdin>"
_TOO_LARGE = f"it is larger than the limit of {MAX_BYTES // MIB} MiB; split it"


def files_under(path: Path) -> Iterator[Path]:
    """A file itself, or a folder's YAML and JSON files at any depth, in order.

    Hidden entries are left out. A mounted ConfigMap keeps a second copy of each file in one.
    """
    if not os.path.isdir(path):  # noqa: PTH112 - Path.is_dir raises where this leaves the error to the read.
        yield path
        return
    unreadable: list[OSError] = []
    for folder, folders, names in os.walk(path, onerror=unreadable.append):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        wanted = (name for name in sorted(names) if name.lower().endswith(SUFFIXES) or name in KUSTOMIZATION_FILES)
        yield from (Path(folder, name) for name in wanted if name[0] != ".")
    # Reading these fails in turn, so that each is reported like a file.
    yield from (Path(error.filename) for error in unreadable)


def read_input(path: Path) -> tuple[str, bytes]:
    """The name and content of a file or, for -, of standard input."""
    return (STDIN, read_stream(sys.stdin.buffer, STDIN)) if str(path) == "-" else (str(path), read_file(path))


def read_file(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise FileError(str(path), None, _TOO_LARGE)
        with path.open("rb") as stream:
            return read_stream(stream, str(path))
    except OSError as error:
        raise FileError(str(path), None, f"cannot read it: {error.strerror}") from error


def read_stream(stream: BinaryIO, source: str) -> bytes:
    content = stream.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise FileError(source, None, _TOO_LARGE)
    return content


def decode(content: str | bytes) -> str:
    """As in kubectl, UTF-16 is read too, and a byte that is not text becomes U+FFFD."""
    text = content if isinstance(content, str) else content.decode(json.detect_encoding(content), "replace")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    # Files joined with cat keep a byte order mark each.
    return text.replace("\n\ufeff", "\n").lstrip("\ufeff")
