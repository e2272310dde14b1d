"""Options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from webhook._cluster.api import Api

OWN_NAMESPACE = "willrun-system"
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)

kubeconfig = click.option("--kubeconfig", type=FILE, help="Default: the in-cluster account, else the usual kubeconfig.")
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
output = click.option(
    "-o", "--output", type=click.Choice(["text", "json", "sarif", "junit"]), default="text", show_default=True
)
fail_on = click.option(
    "--fail-on",
    type=click.Choice(["deny", "warn", "never"]),
    default="deny",
    show_default=True,
    help="The least that makes the exit status 1.",
)


def refuse_together(flag: str, is_given: object, **others: object) -> None:
    if is_given and (other := next((name for name, value in others.items() if value), None)):
        raise click.UsageError(f"{flag} and --{other.replace('_', '-')} do not go together; give one or the other")


def connect(kubeconfig: Path | None, context: str | None) -> "Api":
    from webhook._cluster.api import Api

    return Api.connect(str(kubeconfig) if kubeconfig else None, context)
