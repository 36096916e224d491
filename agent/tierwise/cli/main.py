"""The command table. Commands import their heavy modules late, so that `--help` is quick."""

import sys
from io import TextIOWrapper

from typer import Typer

from tierwise.cli import checks, fleet, measuring, native, project, running
from tierwise.cli.console import say
from tierwise.errors import TierwiseError

app = Typer(
    help="In-browser vision inference that holds a p95 latency budget on every device.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,  # help has brackets, as in hf://owner/repo[@rev][/file]
    pretty_exceptions_enable=False,
)
COMMANDS = (
    *(project.init, project.convert, project.build, project.serve),
    *(running.run, running.probe, native.warm_up, native.recalibrate),
    *(checks.matrix, checks.audit, checks.releases, checks.doctor, measuring.baseline),
    *(fleet.collect, fleet.report, fleet.parity),
)
for command in COMMANDS:
    app.command()(command)
app.add_typer(measuring.envelope, name="envelope", short_help=measuring.envelope.info.help)
# Without a short help, a list of commands cuts each summary off at the end of the line.
for entry in (*app.registered_commands, *measuring.envelope.registered_commands):
    entry.short_help = entry.callback.__doc__


def main() -> None:
    if isinstance(sys.stdout, TextIOWrapper):  # a label may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except (TierwiseError, OSError) as error:
        say(f"error: {error}")
        sys.exit(1)
