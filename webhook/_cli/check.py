"""`willrun check`."""

import gc
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from webhook._cli import options
from webhook._cli.failures import Failure

if TYPE_CHECKING:
    from webhook._commands.sources import PolicyChoice, Sources


@click.command()
@click.argument(
    "paths",
    metavar="PATH...",
    nargs=-1,
    required=True,
    type=click.Path(readable=False, allow_dash=True, path_type=Path),
)
@click.option("--render", is_flag=True, help="Render Helm charts and Kustomize overlays. It may fetch remote bases.")
@click.option("--values", type=options.FILE, multiple=True, help="A values file for each rendered chart. Repeatable.")
@click.option(
    "--exclude", metavar="GLOB", multiple=True, help="Leave out the files and folders that match. Repeatable."
)
@click.option("--ignore-other-files", is_flag=True, help="Let a PATH hold no Kubernetes object, as in a commit hook.")
@options.kubeconfig
@options.context
@options.cluster_state
@click.option("--no-cluster", is_flag=True, help="Run only what needs no cluster, even if there is one.")
@options.offline
@options.no_rehearse
@options.policy
@options.policy_namespace
@click.option("-n", "--namespace", metavar="NS", help="For objects that name none. Default: the kubeconfig's.")
@click.option("--diff", is_flag=True, help="Show what the webhook would change.")
@options.output
@options.fail_on
def check(
    paths: tuple[Path, ...],
    render: bool,
    values: tuple[Path, ...],
    exclude: tuple[str, ...],
    ignore_other_files: bool,
    kubeconfig: Path | None,
    context: str | None,
    cluster_state: Path | None,
    no_cluster: bool,
    offline: bool,
    no_rehearse: bool,
    policy: Path | None,
    policy_namespace: str,
    namespace: str | None,
    diff: bool,
    output: str,
    fail_on: str,
) -> None:
    """Judge manifests before they are applied.

    Each PATH is a file, a folder, or - for standard input. Exits with 0 when nothing would be denied, 1 when
    something would, and 2 when it could not do the job.

    \b
    willrun check deploy/
    willrun check . --render --values prod.yaml
    helm template ./chart | willrun check - -n shop
    """
    options.refuse_together("--cluster-state", cluster_state, kubeconfig=kubeconfig, context=context)
    options.refuse_together(
        "--no-cluster", no_cluster, kubeconfig=kubeconfig, context=context, cluster_state=cluster_state
    )
    if values and not render:
        raise click.UsageError("--values is for Helm, so it needs --render")
    if Path("-") in paths and sys.stdin.isatty():
        raise click.UsageError("- reads standard input, and nothing is piped into it")
    # A snapshot is millions of objects that live to the end, and each collection would walk them all.
    gc.set_threshold(1_000_000)

    from webhook._cli.output import finish
    from webhook._commands.check.as_applied import check_manifests
    from webhook._commands.check.manifest_files import Selection, read_manifests
    from webhook._commands.sources import PolicyChoice, from_nothing, from_snapshot

    choice = PolicyChoice(policy, policy_namespace, rehearses=not no_rehearse)
    if cluster_state:
        sources = from_snapshot(cluster_state, choice)
    elif no_cluster:
        sources = from_nothing("--no-cluster", choice)
    else:
        sources = _from_any_cluster(kubeconfig, context, choice)
    namespace = namespace or (sources.api.namespace if sources.api else "default")
    manifests = read_manifests(Selection(paths, exclude, render, values, ignore_other_files), namespace)
    finish(check_manifests(manifests, sources, namespace, offline=offline, diff=diff), output, fail_on)


def _from_any_cluster(kubeconfig: Path | None, context: str | None, choice: "PolicyChoice") -> "Sources":
    """Having no cluster is fine. One that is set up and does not answer must not pass for a clean result."""
    from webhook._cluster.api import ApiError, NoClusterError
    from webhook._commands.live_sources import from_cluster
    from webhook._commands.sources import from_nothing

    try:
        return from_cluster(options.connect(kubeconfig, context), choice)
    except NoClusterError:
        if kubeconfig or context:
            raise
        return from_nothing("there is no usable kubeconfig", choice)
    except ApiError as error:
        raise Failure(f"{error}\nTo check without it, pass --cluster-state or --no-cluster.") from error
