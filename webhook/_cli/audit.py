"""`willrun audit`."""

import re
from datetime import timedelta
from pathlib import Path

import click

from webhook._cli import options

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}


def _duration(text: str) -> timedelta:
    if not re.fullmatch(r"(\d{1,5}[smhd])+|0", text):
        raise ValueError(f"{text!r} is not a duration such as 90s, 10m or 1h30m")
    parts = re.findall(r"(\d+)(\w)", text) if text != "0" else []
    return sum((timedelta(**{_UNITS[unit]: int(number)}) for number, unit in parts), timedelta())


@click.command()
@options.kubeconfig
@options.context
@options.offline
@options.policy
@options.policy_namespace
@click.option("-n", "--namespace", metavar="NS", default="", help="The namespace to judge. Default: all.")
@click.option("--drain", metavar="SELECTOR", help="Say what would stand in the way of draining these nodes.")
@click.option("--report", is_flag=True, help="Write the findings as Events and as OpenReports reports.")
@click.option("--unstick", is_flag=True, help="Delete the Pod that holds each stuck StatefulSet, where that cures it.")
@click.option(
    "--unready-for",
    metavar="DURATION",
    type=_duration,
    default="10m",
    show_default=True,
    help="How long that Pod must have been unready.",
)
@click.option("--dry-run", is_flag=True, help="Say what --unstick would delete, and write nothing.")
@options.output
@options.fail_on
def audit(
    kubeconfig: Path | None,
    context: str | None,
    offline: bool,
    policy: Path | None,
    policy_namespace: str,
    namespace: str,
    drain: str | None,
    report: bool,
    unstick: bool,
    unready_for: timedelta,
    dry_run: bool,
    output: str,
    fail_on: str,
) -> None:
    """Judge what already runs: would it come back after a restart?

    Exits with 0 when nothing would be denied, 1 when something would, and 2 when it could not do the job.

    \b
    willrun audit -n shop
    willrun audit --drain pool=old
    willrun audit --unstick --dry-run
    """
    if drain == "":
        raise click.UsageError("--drain needs a label selector, such as pool=old")
    options.refuse_together("--drain", drain, report=report, unstick=unstick)
    # Without registries, findings on images would be removed as stale.
    options.refuse_together("--report", report, offline=offline)

    from webhook._cli.output import ProgressLine, finish
    from webhook._commands.audit.drain import judge_drain
    from webhook._commands.audit.publish import publish
    from webhook._commands.audit.stored_workloads import audit_workloads
    from webhook._commands.audit.unstick import unstick_all
    from webhook._commands.image_sources import OFFLINE_NOTE, open_images
    from webhook._commands.live_sources import from_cluster
    from webhook._commands.sources import PolicyChoice
    from webhook._engine.engine import Engine

    api = options.connect(kubeconfig, context)
    sources = from_cluster(api, PolicyChoice(policy, policy_namespace))
    images = open_images(sources.policy, offline=offline)
    with ProgressLine() as progress:
        if drain:
            results = judge_drain(api, sources, images, drain, namespace, progress)
        else:
            engine = Engine(sources.cluster, images, lambda: sources.policy, policy_namespace)
            results = audit_workloads(api, engine, namespace, progress)
            if report and dry_run:
                results.notes.append("No Event or report was written (--dry-run).")
            elif report:
                publish(api, results, namespace, progress)
            if unstick:
                unstick_all(api, engine, results, unready_for, dry_run=dry_run)
            results.apply_mode(sources.policy.mode)
    results.notes += [*sources.notes, OFFLINE_NOTE] if offline else sources.notes
    finish(results, output, fail_on)
