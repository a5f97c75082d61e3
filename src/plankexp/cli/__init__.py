"""The `plankexp` command. Each subcommand imports what it needs, so that help and scoring start at once."""

import sys
from io import TextIOWrapper

import typer

from plankexp.cli import counting, experiments, isiis, reviewing, scoring
from plankexp.errors import one_line_errors

PASSED_TO_HYDRA = {"allow_extra_args": True, "ignore_unknown_options": True}

app = typer.Typer(
    help="Outline and count plankton in crowded images.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command(context_settings=PASSED_TO_HYDRA, add_help_option=False)(experiments.train)
app.command()(counting.prepare)
app.command()(counting.predict)
app.command()(reviewing.review)
app.command()(isiis.isiis)
app.command()(isiis.isiis_train)
app.command()(scoring.evaluate)
app.command()(experiments.pcis)
app.command()(experiments.tables)
app.command()(experiments.dashboard)
app.command()(experiments.download)


def main() -> None:
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a pipe on Windows cannot hold Japanese names
    with one_line_errors():
        app()
