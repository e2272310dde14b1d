"""The `willrun` command."""

import click

from webhook import __version__
from webhook._cli.certs import certs
from webhook._cli.completion import completion
from webhook._cli.failures import Commands
from webhook._cli.policy import policy
from webhook._cli.serve import serve


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="willrun")
def main() -> None:
    """If the cluster admits it, it starts."""


main.add_command(certs)
main.add_command(completion)
main.add_command(policy)
main.add_command(serve)
