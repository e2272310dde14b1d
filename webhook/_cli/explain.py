"""`willrun explain`."""

import click


def _complete(context: click.Context, parameter: click.Parameter, start: str) -> list[str]:
    from webhook._model.findings import CheckId

    return [check.value for check in CheckId if check.startswith(start)]


@click.command()
@click.argument("check_id", metavar="[ID]", required=False, shell_complete=_complete)
@click.option("--markdown", is_flag=True, help="Print the whole check reference.")
def explain(check_id: str | None, markdown: bool) -> None:
    """Describe a check and its false alarms, or list them all."""
    from webhook._checks.framework.catalogue import CHECKS
    from webhook._cli.output import show
    from webhook._model.wording import nearest
    from webhook._report import check_reference

    checks = {check.id.value: check for check in CHECKS}
    formatter = click.HelpFormatter(max_width=100)
    if markdown and check_id:
        raise click.UsageError("--markdown prints every check; give no ID")
    if markdown:
        show(check_reference.reference())
        return
    if check_id is None:
        formatter.write_dl([(name, check.summary) for name, check in checks.items()], col_max=40)
    elif check := checks.get(check_id.removesuffix(":")):  # A warning has a colon after the ID.
        formatter.write(f"{click.style(check.id, bold=True)}\n\n")
        formatter.write_text(check_reference.explain(check).replace("**", ""))
    else:
        near = next((name for name in checks if check_id in name), None) or nearest(check_id, checks.keys())
        hint = f"did you mean {near}?" if near else "`willrun explain` lists them"
        raise click.UsageError(f"there is no check {check_id!r}; {hint}")
    show(formatter.getvalue().rstrip())
