"""The command line, in this process."""

import json
import os

from click.testing import CliRunner

from webhook._cli.main import main


def run(*args, stdin=None, env=None, color=False):
    """Never reaches a cluster other than one named in `args`."""
    env = {"KUBECONFIG": os.devnull, "KUBERNETES_SERVICE_HOST": None, "NO_COLOR": None, "TERM": "xterm", **(env or {})}
    return CliRunner().invoke(main, list(map(str, args)), stdin, env, False, color, prog_name="willrun")


def findings(result, *fields):
    """From the output of -o json."""
    assert result.exit_code in (0, 1), result.stderr
    found = json.loads(result.stdout)["findings"]
    return [tuple(finding[field] for field in fields or ("check", "action", "name")) for finding in found]
