"""`make differential`."""

import time

import click

from testbed.differential import stage
from testbed.differential.tally import Tally
from testbed.differential.trials import run_trials

_SHOWN = 10


@click.command()
@click.option("--cases", default=10_000, type=click.IntRange(1), show_default=True)
@click.option("--seed", default=1, show_default=True)
def main(cases: int, seed: int) -> None:
    """Compare willrun with the real scheduler. Exits 1 where they disagree."""
    started = time.monotonic()
    with (
        stage.control_plane() as running,
        click.progressbar(run_trials(running.cluster, seed, cases), cases, show_pos=True) as trials,
    ):
        tally = Tally(trials)
    failures = tally.failures()
    for title, examples in failures.items():
        click.echo("\n".join((f"== {title}: {len(examples)}", *examples[:_SHOWN])))
    click.echo("\n".join((f"{cases} cases from seed {seed} in {time.monotonic() - started:.0f} s", *tally.summary())))
    raise SystemExit(bool(failures))


if __name__ == "__main__":
    main()
