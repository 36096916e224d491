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
app.add_typer(measuring.envelope, name="envelope")


def main() -> None:
    if isinstance(sys.stdout, TextIOWrapper):  # a label may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except (TierwiseError, OSError) as error:
        say(f"error: {error}")
        sys.exit(1)
