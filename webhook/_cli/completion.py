"""`willrun completion`."""

import click
from click.shell_completion import BashComplete, FishComplete, ZshComplete

_SHELLS = {shell.name: shell for shell in (BashComplete, FishComplete, ZshComplete)}


@click.command()
@click.argument("shell", type=click.Choice(list(_SHELLS)))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print a shell's completion script.

    \b
    bash:  eval "$(willrun completion bash)"
    zsh:   eval "$(willrun completion zsh)"
    fish:  willrun completion fish | source
    """
    click.echo(_SHELLS[shell](context.find_root().command, {}, "willrun", "_WILLRUN_COMPLETE").source())
