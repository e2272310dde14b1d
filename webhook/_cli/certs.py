"""`willrun certs`."""

from datetime import UTC, datetime
from pathlib import Path

import click

from webhook._cli.options import OWN_NAMESPACE


@click.group()
def certs() -> None:
    """Certificates for running the webhook outside a cluster."""


@certs.command()
@click.option(
    "--dir",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    default="certs",
    show_default=True,
    help="Where to write. Files already there are replaced.",
)
@click.option(
    "--host",
    "hosts",
    metavar="NAME_OR_IP",
    multiple=True,
    help="A name that clients will use; repeat for more.  [default: localhost, 127.0.0.1 and the Service's]",
)
def generate(folder: Path, hosts: tuple[str, ...]) -> None:
    """Write ca.crt, tls.crt and tls.key, valid for a year."""
    from webhook._certs.issuing import CertificateError, issue, service_names
    from webhook._certs.pem_files import write_files

    names = hosts or ("localhost", "127.0.0.1", *service_names(OWN_NAMESPACE))
    try:
        write_files(issue(names, datetime.now(UTC)), folder)
    except CertificateError as error:
        raise click.UsageError(str(error)) from error
    click.echo(f"Wrote ca.crt, tls.crt and tls.key to {folder}, for {', '.join(names)}")
