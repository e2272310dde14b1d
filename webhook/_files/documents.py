"""From text to documents: YAML, JSON, or one JSON value after another."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import orjson

from webhook._files.file_error import FileError
from webhook._files.scalars import Scalar, as_kubectl, as_written
from webhook._files.text import decode
from webhook._files.yaml_values import TOO_DEEP, Lines, YamlReader
from webhook._model.objects import Path

_JSON_START = re.compile(r'\s*(?:\[\s*)?\{\s*"')
_SPACE = re.compile(r"\s*")
# JSON is YAML too, but for the surrogate pairs and characters that libyaml refuses.
_JSON_ONLY = re.compile(r"(?<=\\u)[dD]|[\x7f-\x9f\u2028\u2029\ufffe\uffff]")


@dataclass(frozen=True)
class _Text:
    """Text whose lines are worked out only when one is asked for, by reading it again."""

    text: str
    source: str
    first_line: int
    resolve: Callable[[str], Scalar] = as_kubectl
    is_json: bool = False

    def read(self, lines: Lines | None = None) -> Iterator[tuple[Any, int]]:
        text = _JSON_ONLY.sub("0", self.text).replace("\t", " ") if self.is_json else self.text
        return YamlReader(text, self.source, self.first_line, self.resolve, lines).documents()

    @cached_property
    def located(self) -> tuple[list[Any], Lines]:
        values: list[Any] = []
        lines: Lines = {}
        with suppress(FileError):  # The first reading reports it.
            values.extend(value for value, _ in self.read(lines))
        return values, lines


@dataclass(frozen=True, slots=True)
class Document:
    value: Any
    _text: _Text
    _index: int  # Among the documents of the text.
    _line: int
    _prefix: Path = ()

    @property
    def source(self) -> str:
        return self._text.source

    def line(self, path: Path = ()) -> int:
        """The line of a field or, where it is absent, of the nearest field around it."""
        line, path = self._line, self._prefix + path
        if not path:
            return line
        values, lines = self._text.located
        value = values[self._index] if self._index < len(values) else None
        for step in path:
            if step not in lines.get(id(value), ()):
                break
            line, value = lines[id(value)][step], value[step]  # type: ignore[index]
        return line

    def part(self, path: Path, value: Any) -> "Document":
        """The value at `path`, as a document of its own."""
        return Document(value, self._text, self._index, self._line, self._prefix + path)

    def error(self, path: Path, cause: str) -> FileError:
        return FileError(self.source, self.line(path), cause)


def parse_documents(content: str | bytes, source: str) -> Iterator[Document]:
    """The documents that are not empty, as kubectl would send them."""
    text = decode(content, source)
    if not _JSON_START.match(text):
        return _yaml_documents(_Text(text, source, 1))
    try:
        return iter(_json_documents(text, source))
    except json.JSONDecodeError as error:
        with suppress(FileError):  # YAML's flow style starts the same way.
            return iter(list(_yaml_documents(_Text(text, source, 1))))
        raise FileError(source, error.lineno, f"not valid JSON: {error.msg.lower()}") from error


def parse_verbatim(content: str | bytes, source: str, first_line: int = 1) -> Iterator[Document]:
    """The same, but with numbers and booleans left as the text that was written."""
    text = decode(content, source)
    return _yaml_documents(_Text(text, source, first_line, as_written, is_json=bool(_JSON_START.match(text))))


def _yaml_documents(text: _Text) -> Iterator[Document]:
    for index, (value, line) in enumerate(text.read()):
        if value is not None:
            yield Document(value, text, index, line)


def _json_documents(text: str, source: str) -> list[Document]:
    try:
        return [_json_document(text, source, 1)]
    except orjson.JSONDecodeError:
        pass
    documents = []
    decoder, start, end, line = json.JSONDecoder(parse_int=str), 0, 0, 1
    while (following := _skip_space(text, end)) < len(text):
        line += text.count("\n", start, following)
        start = following
        try:
            end = decoder.raw_decode(text, start)[1]
            documents.append(_json_document(text[start:end], source, line))
        except orjson.JSONDecodeError as error:
            raise json.JSONDecodeError(error.msg, text, start + error.pos) from error
        except RecursionError as error:
            raise FileError(source, line, TOO_DEEP) from error
    return documents


def _json_document(text: str, source: str, first_line: int) -> Document:
    value = orjson.loads(text)
    origin = _Text(text, source, first_line, is_json=True)
    try:
        # orjson keeps the last of two equal keys without a word, but then quotes go missing.
        is_sound = orjson.dumps(value).count(b'"') == text.count('"')
    except orjson.JSONEncodeError:
        is_sound = False
    if not is_sound:
        list(origin.read())  # Raises, with the line and the cause.
    return Document(value, origin, 0, first_line + text.count("\n", 0, _skip_space(text, 0)))


def _skip_space(text: str, position: int) -> int:
    return space.end() if (space := _SPACE.match(text, position)) else position
