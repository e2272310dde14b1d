import codecs
import json

import pytest
import yaml
from hypothesis import example, given, settings
from hypothesis import strategies as st

from webhook._files.documents import parse_documents
from webhook._files.limits import MAX_DEPTH
from webhook._files.unreadable import Unreadable

POD = {
    "kind": "Pod",
    "metadata": {"name": "café", "annotations": {"note": "one\ntwo 🚀\n"}},
    "spec": {"containers": [{"name": "a"}, {"name": "b", "image": "app"}]},
}
AS_YAML = """\
kind: Pod
metadata:
  name: café
  annotations:
    note: |
      one
      two 🚀
spec:
  containers:
  - name: a
  - name: b
    image: app
"""
AS_JSON = json.dumps(POD, indent="\t")
IMAGE = ("spec", "containers", 1, "image")


def values(content):
    return [document.value for document in parse_documents(content, "f")]


def refusal(content):
    return next(str(found.error) for found in parse_documents(content, "f") if isinstance(found, Unreadable))


def dropped(content):
    return [str(error) for document in parse_documents(content, "f") for error in document.dropped()]


@pytest.mark.parametrize(("text", "line"), [(AS_YAML, 12), (AS_JSON, 16)], ids=["yaml", "json"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_encodings_and_line_ends_change_neither_values_nor_lines(text, line, newline, encoding):
    (document,) = parse_documents(text.replace("\n", newline).encode(encoding), "f")
    assert document.value == POD
    assert document.line(IMAGE) == line


def test_files_joined_with_cat_keep_working_with_their_byte_order_marks():
    assert values((codecs.BOM_UTF8 + b"---\na: 1\n") * 2) == [{"a": 1}, {"a": 1}]


def test_empty_and_comment_only_documents_are_passed_over():
    (document,) = parse_documents("---\n# Source: x\n---\n\n---\na:\n  b: 1\n...\n---\n", "f")
    assert (document.value, document.line(), document.line(("a", "b"))) == ({"a": {"b": 1}}, 6, 7)


def test_json_values_may_follow_one_another():
    documents = list(parse_documents('\n{"a": 1}\n{"b":\n{"c": 2}}\n', "f"))
    assert [(found.value, found.line()) for found in documents] == [({"a": 1}, 2), ({"b": {"c": 2}}, 3)]
    assert documents[1].line(("b", "c")) == 4


def test_yaml_that_starts_like_json_is_read():
    assert values('{"a": 1, b: [x,], # note\n}\n---\n{"c": 2}') == [{"a": 1, "b": ["x"]}, {"c": 2}]


def test_an_absent_field_has_the_line_of_the_field_around_it():
    (document,) = parse_documents(AS_YAML, "f")
    assert document.line(("spec", "tolerations", 0)) == 8
    assert document.line(("spec", "containers", 1, "resources")) == 11


def test_aliases_are_copies():
    (value,) = values("a: &x {b: [1]}\nc: *x")
    value["a"]["b"].append(2)
    assert value["c"] == {"b": [1]}


def test_a_key_may_override_a_merged_one_once():
    once = "a: &x {b: 1, c: 1}\nd: {<<: *x, b: 2}"
    assert (values(once)[0]["d"], dropped(once)) == ({"b": 2, "c": 1}, [])
    assert "twice" in dropped("a: &x {b: 1}\nd: {<<: *x, b: 2, b: 3}")[0]


@pytest.mark.parametrize(
    ("content", "value", "expected"),
    [
        ("a: 1\nb: 2\na: 3\n", {"a": 3, "b": 2}, "f:3: the key 'a' appears twice"),
        ("1: a\n'1': b\n", {"1": "b"}, "f:2: the key '1' appears twice"),
        ('{"b": {"c": 1,\n "c": 2}}', {"b": {"c": 2}}, "f:2: the key 'c' appears twice"),
        ("  kind: A\nspec: {}\n", {"kind": "A"}, "f:2: the document ends here, so kubectl ignores the rest"),
        ("kind: A\n...\nkind: B\n", {"kind": "A"}, "f:2: the document ends here"),
    ],
)
def test_what_kubectl_drops_is_dropped_and_named(content, value, expected):
    (said,) = dropped(content)
    assert (values(content), said[: len(expected)]) == ([value], expected)


@pytest.mark.parametrize("fault", ["a:\n\tb", "a: 'open", "a: [", '{"a": [1}', "a: \x1b", "a: {{ .b }}"])
def test_a_fault_costs_only_its_document(fault):
    before, lost, after = parse_documents(f"x: 1\n---\n{fault}\n--- # Next\nz:\n  b: 1\n", "f")
    assert (before.value, after.value, lost.error.line in (3, 4)) == ({"x": 1}, {"z": {"b": 1}}, True)
    assert after.line(("z", "b")) == 6 + fault.count("\n")


def test_a_directive_belongs_to_the_document_below_it():
    (document,) = parse_documents("# Note\n%YAML 1.1\n---\na: 1\n", "f")
    assert (document.value, document.line()) == ({"a": 1}, 4)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("a: 1\nb: {os: ${OS}}\n", "f:2: this is an unrendered template or placeholder"),
        ('{"a": 1}\n{"b": "\\ud83d"}', "f:2: a \\u escape in it is half a character"),
        ("a:\n\tb: 1\n", "f:2: this line is indented with a tab"),
        ("a:\n  b: 1\n\tc: 1\n", "f:3: this line is indented with a tab"),
        ("a:\n\u00a0\u00a0b: 1\n", "f:2: this line has a no-break space"),
        ("a:\u00a01\nb: 2\n", "f:1: this line has a no-break space"),
        ("```yaml\na: 1\n```\n", "f:1: this is a Markdown code fence"),
        ('// Nodes\n{\n "a": 1}', "f:1: neither YAML nor JSON has comments that start with a slash"),
        ("a:\n  b: 1\n c: 2\n", "f:3: not valid YAML: did not find expected key; check the indentation"),
        ("a: 1\nb:2\nc: 3\n", "f:2: not valid YAML: a key needs a colon"),
        ("a: 1\nb: {{ .Values.b }}\n", "f:2: this is an unrendered template"),
        ('a: 1\nb: {{ include "x" . }}-web\n', "f:2: this is an unrendered template"),
        ("{{- if .Values.on }}\na: 1\n{{- end }}\n", "f:1: this is an unrendered template"),
        ("a:\n  {{ toYaml .Values.a }}\n  b: 1\n", "f:2: this is an unrendered template"),
        ("a: 1\n{% if b %}\nb: 1\n", "f:2: this is an unrendered template"),
        ('a: "b\nc: 1\n', "f:1: a quote opens here"),
        ("a: 1\nb: [1,\nc: 2\n", "f:2: a bracket opens here"),
        ("a: 1\n<<<<<<< HEAD\nb: 1\n", "f:2: this is a merge conflict marker"),
        ("a: 1\nb: *c\n", "f:2: this alias has no finished anchor"),
        ("a: &a [*a]\n", "f:1: this alias has no finished anchor"),
        ("a: &a 1\n---\nb: *a\n", "f:3: this alias has no finished anchor"),
        ("a: {<<: 1}\n", "f:1: << takes a mapping"),
        ("é: 1\nb: \x1b[0m\n", "f:2: the control character U+001B"),
        ('{"a": 1,\n "b": [1, 2}\n', "f:2: not valid JSON"),
    ],
)
def test_a_refusal_names_the_line_and_the_cause(content, expected):
    assert refusal(content).startswith(expected)


def test_braces_inside_text_are_no_template():
    assert values("a: '{{ .b }}'\nc: |\n  {{ .d }}\n") == [{"a": "{{ .b }}", "c": "{{ .d }}\n"}]


@pytest.mark.parametrize("secret", ["a: hunter2: x", "a: *hunter2", "a: 'hunter2", '{"a": "hunter2" 1}'])
def test_a_refusal_quotes_no_value(secret):
    assert "hunter2" not in refusal(secret)


@pytest.mark.parametrize("opening", ["{a: ", '{"a": '], ids=["yaml", "json"])
def test_depth_is_limited(opening):
    assert values(opening * MAX_DEPTH + "1" + "}" * MAX_DEPTH)
    for depth in (MAX_DEPTH + 1, 100_000):
        assert "nested deeper than the limit" in refusal(opening * depth + "1" + "}" * depth)


def test_aliases_cannot_add_depth_past_the_limit():
    assert "nested deeper" in refusal(f"a: &a {'[' * 200}{']' * 200}\nb: {'[' * 200}*a{']' * 200}")


def test_a_billion_laughs_are_refused():
    levels = [f"l{level}: &l{level} [{f'*l{level - 1},' * 10}]" for level in range(1, 10)]
    assert "aliases expand past the limit of 16 MiB" in refusal("\n".join(["l0: &l0 ha", *levels]))


def test_the_documents_of_a_file_share_the_limit_on_aliases():
    document = f"a: &a {'x' * 2**20}\nb: [{'*a,' * 9}]\n"
    assert len(values(document)) == 1
    assert "aliases expand past" in refusal(f"{document}---\n{document}")


json_values = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(max_size=20), inner),
    max_leaves=10,
)


@given(json_values, st.booleans())
def test_whatever_json_holds_is_read_back(value, escaped):
    assert values(json.dumps({"a": value}, ensure_ascii=escaped)) == [{"a": value}]


@given(json_values)
@example({"\u00a0": None})
def test_whatever_quoted_yaml_holds_is_read_back(value):
    assert values(yaml.safe_dump({"a": value}, default_style='"')) == [{"a": value}]


@settings(max_examples=300)
@given(
    st.binary() | st.lists(st.sampled_from([*"{}[]:,-?&*!|>'\"#%\t\n a1", "<<", "---", "&a ", "*a", ": "])).map("".join)
)
def test_any_input_gives_documents_or_faults_with_a_line(content):
    for found in parse_documents(content, "f"):
        assert (found.error.line if isinstance(found, Unreadable) else found.line(("a", 0))) >= 1
