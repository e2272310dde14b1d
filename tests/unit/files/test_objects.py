import io
import json

import pytest

from webhook._files.documents import parse_documents
from webhook._files.file_error import FileError
from webhook._files.limits import MAX_BYTES
from webhook._files.object_files import objects_in, read_objects
from webhook._files.text import read_stream


def node(name):
    return {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}}


@pytest.fixture
def read(tmp_path):
    def read(content):
        (file := tmp_path / "f").write_text(content if isinstance(content, str) else json.dumps(content))
        return list(read_objects(file))

    return read


@pytest.mark.parametrize(
    "content",
    [
        {"apiVersion": "v1", "kind": "List", "items": [node("a"), node("b")]},
        {"apiVersion": "v1", "kind": "NodeList", "items": [{"metadata": {"name": name}} for name in "ab"]},
        {
            "apiVersion": "v1",
            "kind": "List",
            "items": [{"apiVersion": "v1", "kind": "List", "items": [node("a")]}, node("b")],
        },
        [node("a"), node("b")],
    ],
    ids=["plain", "typed", "nested", "array"],
)
def test_lists_are_flattened(read, content):
    assert read(content) == [node("a"), node("b")]


@pytest.mark.parametrize("items", [[], None])
def test_an_empty_list_holds_nothing(read, items):
    assert read({"apiVersion": "v1", "kind": "List", "items": items}) == []


def test_a_custom_kind_may_end_in_list(read):
    allow_list = {"apiVersion": "a.test/v1", "kind": "AllowList", "metadata": {"name": "a"}}
    assert read(allow_list) == [allow_list]


def test_an_item_knows_its_lines():
    (document,) = parse_documents(
        "apiVersion: v1\nkind: NodeList\nitems:\n- {}\n- spec: {}\n  metadata:\n    name: b", "f"
    )
    _, second = objects_in(document)
    assert (second.line(), second.line(("metadata", "name"))) == (5, 7)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("kind: Pod\napiVersion:\n", ":2: apiVersion is empty"),
        ("kind: Pod\napiVersion: ''\n", ":2: apiVersion is empty"),
        ("# a\napiVersion: v1\nmetadata: {}\n", ":2: kind is missing"),
        ("apiVersion: v1\nkind: Pod\nmetadata:\nname: a\n", ":3: metadata has no fields under it"),
        ("apiVersion: v1\nkind: Pod\nmetadata:\n  name: 123\n", ":4: metadata.name must be text; put it in quotes"),
        ("apiVersion: v1\nkind: List\nitems:\n- 3\n", ":4: this is not a Kubernetes object"),
        ("apiVersion: v1\nkind: Node\nmetadata:\n  labels: {a: 1.10}\n", ":4: metadata.labels.a must be text"),
        ("", "f: it is empty"),
        ("NAME STATUS\nnode-a Ready\n", ":1: this is not a Kubernetes object"),
    ],
)
def test_a_broken_object_is_refused_with_its_line(read, content, expected):
    with pytest.raises(FileError, match=expected):
        read(content)


def test_a_folder_is_read_in_order_without_hidden_and_foreign_files(tmp_path):
    files = {"b.YML": node("b"), "a.json": node("a"), "c/d.yaml": node("d"), "..data/a.json": node("hidden")}
    files |= {"notes.txt": node("text"), "Chart.yaml": {"apiVersion": "v2", "name": "chart"}}
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(json.dumps(content))
    assert list(read_objects(tmp_path)) == [node("a"), node("b"), node("d")]


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(FileError, match="absent: cannot read it: No such file"):
        list(read_objects(tmp_path / "absent"))


def test_size_is_limited_for_files_and_streams(tmp_path):
    with (tmp_path / "large").open("wb") as sparse:
        sparse.truncate(MAX_BYTES + 1)
    with pytest.raises(FileError, match="larger than the limit of 256 MiB"):
        list(read_objects(tmp_path / "large"))
    with pytest.raises(FileError, match="larger than the limit of 256 MiB"):
        read_stream(io.BytesIO(bytes(MAX_BYTES + 1)), "<stdin>")
