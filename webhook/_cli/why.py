"""`willrun why`."""

import sys
from pathlib import Path

import click

from webhook._cli import options


@click.command()
@click.argument("words", metavar="KIND/NAME", nargs=-1, required=True)
@click.option("-n", "--namespace", metavar="NS", help="Default: the context's own, as for kubectl.")
@click.option("-o", "--output", type=click.Choice(["text", "json"]), default="text", show_default=True)
@options.kubeconfig
@options.context
@options.offline
@options.no_rehearse
@options.policy
@options.policy_namespace
def why(
    words: tuple[str, ...],
    namespace: str | None,
    output: str,
    kubeconfig: Path | None,
    context: str | None,
    offline: bool,
    no_rehearse: bool,
    policy: Path | None,
    policy_namespace: str,
) -> None:
    """Say why a workload or a Pod is not running: the root cause, the evidence and the fix.

    Exits with 0 when it runs as asked, 1 when it does not, and 2 when willrun cannot tell.

    \b
    willrun why deploy/web -n shop
    willrun why pod db-0
    """
    from webhook._cli.output import show
    from webhook._commands.image_sources import OFFLINE_NOTE
    from webhook._commands.kubectl_names import read_target
    from webhook._commands.sources import PolicyChoice
    from webhook._commands.why.causes import explain, open_sources
    from webhook._commands.why.family import Family
    from webhook._model.kinds import WORKLOADS
    from webhook._policy.rules import custom_kinds

    api = options.connect(kubeconfig, context)
    sources = open_sources(api, PolicyChoice(policy, policy_namespace, rehearses=not no_rehearse))
    kind, name = read_target(words, (*WORKLOADS, *custom_kinds(sources.policy)))
    answer = explain(Family(api, kind, namespace or api.namespace, name), sources, offline=offline)
    answer.notes += [*sources.notes, OFFLINE_NOTE] if offline else sources.notes
    show(answer.as_json() if output == "json" else answer.as_text())
    sys.exit(answer.exit_status)
