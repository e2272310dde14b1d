"""The `willrun` command."""

import click

from webhook import __version__
from webhook._cli.certs import certs


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="willrun")
def main() -> None:
    """If the cluster admits it, it starts."""


main.add_command(certs)
