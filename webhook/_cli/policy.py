"""`willrun policy`."""

import sys
from datetime import UTC, datetime
from pathlib import Path

import click


@click.group()
def policy() -> None:
    """Check a policy before it is applied."""


@policy.command()
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True, path_type=Path))
def validate(file: Path) -> None:
    """Check FILE: a policy, or manifests that hold its ConfigMap. - is standard input.

    Exits with 0 when it is valid, 1 when it is not, and 2 when it cannot be read.
    """
    from webhook._files.text import read_input
    from webhook._policy.parse import PolicyError, parse_policy

    source, content = read_input(file)
    try:
        parsed = parse_policy(content, source)
    except PolicyError as error:
        click.echo(error, err=True)
        sys.exit(1)
    click.echo(f"{source} is valid: mode {parsed.mode}.")
    for index, exemption in enumerate(parsed.exemptions):
        if exemption.until and exemption.until < datetime.now(UTC).date():
            click.echo(f"exemptions[{index}] ended on {exemption.until} and can be removed.")


@policy.command()
def schema() -> None:
    """Print the policy's JSON Schema, for editors."""
    import json

    from webhook._policy.json_schema import policy_schema

    click.echo(json.dumps(policy_schema(), indent=2))
