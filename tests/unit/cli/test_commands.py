import re
import subprocess
import sys

import pytest

from testbed import ROOT
from tests.unit.cli.invoke import run
from webhook import __version__
from webhook._cli.main import main
from webhook._model.findings import CheckId


def test_help_imports_none_of_the_work():
    timed = [sys.executable, "-X", "importtime", "-m", "webhook", "--help"]
    imported = subprocess.run(timed, cwd=ROOT, capture_output=True, text=True, check=True).stderr
    assert "click" in imported
    assert not re.findall(r"\b(?:kubernetes|pydantic|yaml|flask|cryptography|webhook\._(?!cli|_)\w+)\b", imported)


def test_version():
    assert run("--version").stdout == f"willrun, version {__version__}\n"


def test_the_check_reference_is_current():
    assert run("explain", "--markdown").stdout == (ROOT / "docs/checks.md").read_text(), "run: make docs"


def test_every_check_is_listed_and_explained_with_its_false_alarms():
    assert re.findall(r"^[a-z-]+", run("explain").stdout, re.MULTILINE) == list(CheckId)
    for check in CheckId:
        assert re.search(r"\nFalse alarms: \S", run("explain", check).stdout)


def test_an_unknown_check_gets_the_nearest():
    result = run("explain", "image-notfound")
    assert ("did you mean image-not-found?" in result.stderr, result.exit_code) == (True, 2)


def test_policy_validate_tells_valid_from_invalid_from_unreadable():
    assert run("policy", "validate", ROOT / "manifests/policy.yaml").exit_code == 0
    invalid = run("policy", "validate", "-", stdin="\nmode: enforec")
    assert (invalid.stderr, invalid.exit_code) == (
        "<stdin>:2: mode: 'enforec' is not allowed; did you mean enforce?\n",
        1,
    )
    assert run("policy", "validate", "absent.yaml").exit_code == 2


def test_policy_validate_points_out_an_exemption_that_has_ended():
    result = run("policy", "validate", "-", stdin="exemptions: [{names: [a], until: 2020-01-31}]")
    assert ("exemptions[0] ended on 2020-01-31" in result.stdout, result.exit_code) == (True, 0)


def test_bash_completes_check_ids():
    script = 'eval "$(willrun completion bash)"; COMP_WORDS=(willrun explain image-n); COMP_CWORD=2'
    script += '; _willrun_completion willrun; echo "${COMPREPLY[@]}"'
    path = f"{sys.prefix}/bin:/usr/bin:/bin"
    done = subprocess.run(["bash", "-c", script], env={"PATH": path}, capture_output=True, text=True, check=True)
    assert done.stdout == "image-not-found\n"


@pytest.mark.parametrize("command", ["audit", "doctor", "snapshot"])
def test_commands_that_need_a_cluster_say_so(command):
    result = run(command)
    assert (result.stderr.startswith("Error: cannot use "), result.exit_code) == (True, 2)


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        (["audit", "--drain", "a=b", "--unstick"], "--drain and --unstick do not go together"),
        (["audit", "--drain", ""], "--drain needs a label selector"),
        (["audit", "--unready-for", "10"], "is not a duration such as"),
        (["check", "-", "--cluster-state", ".", "--context", "a"], "--cluster-state and --context do not go together"),
    ],
)
def test_flags_that_make_no_sense_are_refused(args, expected):
    result = run(*args)
    assert (expected in result.stderr, result.exit_code) == (True, 2)


def test_a_bug_exits_2_without_a_traceback_or_its_words(monkeypatch):
    monkeypatch.setattr("webhook._policy.parse.parse_policy", lambda *_: {}["hunter2"])
    result = run("policy", "validate", "-", stdin="")
    assert re.fullmatch(r"Error: a bug in willrun, please report it: KeyError at test_commands.py:\d+\n", result.stderr)
    assert result.exit_code == 2


@pytest.mark.parametrize("name", ["audit", "check", "doctor", "snapshot"])
def test_the_manual_names_every_option(name):
    manual = "".join((ROOT / f"docs/{page}.md").read_text() for page in ("cli", "audit"))
    flags = [option.opts for option in main.commands[name].params if option.opts[0].startswith("-")]
    assert [names for names in flags if not any(f"`{flag}" in manual for flag in names)] == []
