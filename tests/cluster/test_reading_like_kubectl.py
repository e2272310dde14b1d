"""willrun's reader against `kubectl apply --dry-run=server`."""

import json

from webhook._files.object_files import read_documents
from webhook._files.unreadable import Unreadable

HEAD = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: NAME}\n"
PLAIN = HEAD + "data:\n  a: café\n  b: |\n    one\n    ---\n    two\n"
AS_JSON = '{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "NAME"}, "data": {"a": "1"}}\n'
QUOTA = "apiVersion: v1\nkind: ResourceQuota\nmetadata: {name: NAME}\nspec: {hard: {memory: %s}}\n"


def two(first, between, second):
    return first + between + second.replace("NAME", "NAME-2")


# Each with the encoding that it is saved in, where that is not UTF-8.
TAKEN = {
    "plain": PLAIN,
    "crlf": two(PLAIN, "---\n", PLAIN).replace("\n", "\r\n"),
    "cr": PLAIN.replace("\n", "\r"),
    "bom": (PLAIN, "utf-8-sig"),
    "powershell": (two(PLAIN, "---\n", PLAIN).replace("\n", "\r\n"), "utf-16"),
    "ansi": (PLAIN, "cp1252"),
    "joined-boms": two("\ufeff" + PLAIN, "---\n", "\ufeff" + PLAIN),
    "no-last-newline": HEAD + "data: {a: b}",
    "trailing-space": HEAD.replace("\n", " \t\n"),
    "empty-documents": two("---\n# Source: a\n---\n" + PLAIN, "---\nnull\n--- # Next\n", PLAIN + "---\n"),
    "tight-comment": two(PLAIN, "---# Next\n", PLAIN),
    "end-marker": two(PLAIN, "...\n---\n", PLAIN),
    "after-the-end": two(PLAIN, "...\n", PLAIN),
    "indented-too-little": "".join(f"  {line}" for line in HEAD.splitlines(True)) + "data: {a: b}\n",
    "key-twice": HEAD + "data:\n  a: first\n  b: x\n  a: last\n",
    "mapping-twice": HEAD + "data: {a: first}\ndata: {b: last}\n",
    "no-separator": two(PLAIN, "", HEAD),
    "merge": HEAD.replace("NAME", "NAME, labels: &l {a: x, b: x}") + "data: {a: z, <<: *l, b: z}\n",
    "flow": '{"apiVersion": "v1", kind: ConfigMap, metadata: {name: NAME},}\n',
    "json-key-twice": AS_JSON.replace('"a": "1"', '"a": "1", "a": "\\ud83d\\ude80"'),
    "json-stream": two(AS_JSON, "", AS_JSON),
    "json-then-yaml": two(AS_JSON, "---\n", PLAIN),
    "list": f'{{"apiVersion": "v1", "kind": "List", "items": [{two(AS_JSON, ",", AS_JSON)}]}}',
    "padded-quantity": QUOTA % "' 1Gi '",
}
REFUSED = {
    "tab": HEAD + "data:\n\ta: b\n",
    "alias-from-another-document": two(HEAD + "data: &d {a: b}\n", "---\n", HEAD + "data: *d\n"),
    "open-quote": two(HEAD + "data: {a: 'b}\n", "---\n", HEAD + "# '}\n"),
    "number-as-label": HEAD.replace("NAME", "NAME, labels: {a: 1.10}"),
    "lower-case-kind": HEAD.replace("ConfigMap", "configMap"),
    "template": HEAD + "data: {{ .Values.data }}\n",
    "end-of-file-mark": HEAD + "\x1a",
    "megabytes": QUOTA % "512MB",
    "empty-quantity": QUOTA % "''",
}


def save(folder, cases):
    for name, case in cases.items():
        text, encoding = case if isinstance(case, tuple) else (case, "utf-8")
        (folder / f"{name}.yaml").write_bytes(text.replace("NAME", name).encode(encoding))


def by_name(objects):
    return {obj["metadata"]["name"]: obj.get("data") for obj in objects}


def test_what_kubectl_takes_is_read_with_the_same_values(control_plane, namespace, tmp_path):
    save(tmp_path, TAKEN)
    applied = control_plane.cluster.kubectl("apply", "--dry-run=server", "-n", namespace, "-f", tmp_path, "-o", "json")
    ours = list(read_documents(tmp_path))
    assert [str(found.error) for found in ours if isinstance(found, Unreadable)] == []
    assert by_name(found.value for found in ours) == by_name(json.loads(applied.stdout)["items"])


def test_what_kubectl_refuses_is_refused(control_plane, namespace, tmp_path):
    save(tmp_path, REFUSED)
    applied = control_plane.cluster.kubectl("apply", "--dry-run=server", "-n", namespace, "-f", tmp_path, check=False)
    files = {str(file) for file in tmp_path.iterdir()}
    assert {file for file in files if file in applied.stderr} == files
    assert {found.error.source for found in read_documents(tmp_path) if isinstance(found, Unreadable)} == files
