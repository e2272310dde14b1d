import json
import os
import subprocess

from testbed.tools import program
from webhook._files.object_files import read_objects

MANIFEST = """\
apiVersion: example.test/v1
kind: Sample
metadata: {name: sample}
spec:
  words: [y, N, yes, yEs, on, oN, Off, TRUE, ~, NULL, nULL, =, <<, ., -]
  integers: [0644, 0o17, 08, 0x1F, 0b11, -0b11, 1_000, +1, -0, 9223372036854775807, 1_]
  fractions: [1e3, 1.0, 1.10, .5, 089.5, 1., 1e21, 123456789012345678901234]
  text: [12:30, 1:2:3, 2027-06-30, 2027-06-30T10:00:00Z, 1e, 0x, 1e999, _1, 1.2.3, 500m, "1", 'no']
  tagged: [!!str 1, !!int "3", !custom 4]
  keys: {1: a, y: b, 1.50: c, 0x10: d, "n": e}
  folded: >-
    one
    two
  first: &first {a: 1, b: 2}
  second: &second {b: 3, c: 3}
  mergedAfterAKey: {a: 0, <<: *first}
  mergedFromAList: {<<: [*first, *second], a: 9}
  mergedTwice: {<<: *first, <<: *second}
  anchoredAgain: &first 4
  latest: *first
"""


def test_scalars_keys_and_merges_are_read_as_kubectl_reads_them(tmp_path):
    (file := tmp_path / "sample.yaml").write_text(MANIFEST)
    command = [program("kubectl"), "label", "--local", "-f", file, "a=b", "-o", "json"]
    printed = subprocess.run(command, env={"KUBECONFIG": os.devnull}, capture_output=True, check=True).stdout
    (ours,) = read_objects(file)
    # As JSON, since in Python True equals 1.
    assert json.dumps(ours["spec"], sort_keys=True) == json.dumps(json.loads(printed)["spec"], sort_keys=True)
