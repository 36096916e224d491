"""What a build shows: its progress, its warnings, and one table of the variants that ship."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rich import box
from rich.progress import Progress as Spinner
from rich.progress import SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.table import Column, Table

from tierwise.build.messages import Detail, Progress, Say, Tick
from tierwise.build.report.summary import Row, Summary, milliseconds
from tierwise.cli.console import PIPED_WIDTH, on_stderr


@contextmanager
def progress_display(is_verbose: bool) -> Iterator[Say]:
    """In a terminal, progress is one line that changes. Elsewhere it is a line for each step."""
    console = on_stderr()
    is_live = console.is_interactive and not is_verbose
    columns = TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    spinner = Spinner(
        SpinnerColumn("line"),
        *columns,
        console=console,
        transient=True,
        disable=not is_live,
        redirect_stdout=False,
    )
    task, said = spinner.add_task("Starting"), set[str]()

    def say(text: str) -> None:
        if isinstance(text, Progress) and is_live:
            spinner.update(task, description=text)
        elif text not in said and (is_verbose or not isinstance(text, Detail | Tick)):
            said.add(text)
            console.print(text)

    if not is_live:
        yield say
        return
    with spinner:
        yield say


def show_summary(summary: Summary, report: Path) -> None:
    console, table = on_stderr(), _table(summary)
    console.print()
    console.width = console.width if console.is_terminal else PIPED_WIDTH
    console.print(table, soft_wrap=False)
    if summary.budgets_ms:
        console.print(
            " A star marks what that device would choose. Times are estimates with no GPU."
        )
    console.print(f"\n{summary.headline}.", style="bold")
    for reason in summary.reasons:
        if reason.allows != "fit" or reason.is_caveat:
            console.print(f"- {reason.text}")
    console.print(f"The report has the pictures and the details: {report}\n")


def _table(summary: Summary) -> Table:
    is_judged = any(row.quality is not None for row in summary.rows)
    numbers = ["download", *["quality"] * is_judged, *summary.budgets_ms]
    table = Table(
        Column("variant", overflow="fold"),
        Column("backend", no_wrap=True),
        *(Column(name, justify="right", no_wrap=True) for name in numbers),
        box=box.SIMPLE_HEAD,
        show_edge=False,
        collapse_padding=True,
    )
    for row in summary.rows:
        table.add_row(
            row.variant,
            row.backend,
            f"{max(row.download_bytes / 1e6, 0.1):.1f} MB",
            *["-" if row.quality is None else f"{row.quality:.3f}"] * is_judged,
            *(_time(row, device) for device in summary.budgets_ms),
        )
    return table


def _time(row: Row, device: str) -> str:
    time = row.times.get(device)
    return f"{'* ' * time.is_chosen}{milliseconds(time.ms)}" if time else "-"
