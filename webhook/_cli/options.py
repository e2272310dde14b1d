"""Options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from webhook._cluster.api import Api

OWN_NAMESPACE = "willrun-system"
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)

kubeconfig = click.option(
    "--kubeconfig",
    type=FILE,
    help="Default: $KUBECONFIG, else ~/.kube/config, else the account of the Pod that it runs in.",
)
context = click.option("--context", metavar="NAME", help="The kubeconfig's context to use.")
cluster_state = click.option(
    "--cluster-state",
    type=click.Path(exists=True, path_type=Path),
    help="A snapshot, or a file or folder of objects, in place of a cluster.",
)
policy = click.option("--policy", type=FILE, help="Default: the cluster's ConfigMap willrun-policy.")
policy_namespace = click.option(
    "--policy-namespace", metavar="NS", default=OWN_NAMESPACE, show_default=True, help="willrun's own namespace."
)
offline = click.option("--offline", is_flag=True, help="Ask no registry.")
no_rehearse = click.option(
    "--no-rehearse", is_flag=True, help="Judge each Pod template as written, with no dry run of its Pod."
)
output = click.option(
    "-o", "--output", type=click.Choice(["text", "json", "sarif", "junit", "github"]), default="text", show_default=True
)
fail_on = click.option(
    "--fail-on",
    type=click.Choice(["deny", "warn", "unchecked", "never"]),
    default="deny",
    show_default=True,
    help="What makes the exit status 1. warn and unchecked include denials.",
)


def refuse_together(flag: str, is_given: object, **others: object) -> None:
    if is_given and (other := next((name for name, value in others.items() if value), None)):
        raise click.UsageError(f"{flag} and --{other.replace('_', '-')} do not go together; give one or the other")


def connect(kubeconfig: Path | None, context: str | None) -> "Api":
    from webhook._cluster.api import Api

    return Api.connect(str(kubeconfig) if kubeconfig else None, context)
