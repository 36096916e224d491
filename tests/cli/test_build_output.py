"""A build shows its progress and warnings, then one table and the next step."""

from io import StringIO

import pytest
from rich.console import Console

from tests.support import models
from tests.support.projects import edit_project, tierwise_in_process
from tierwise.build.messages import Detail, Progress, Tick
from tierwise.build.scaffold import init
from tierwise.cli import build_display


@pytest.mark.parametrize(
    ("is_terminal", "is_verbose", "lines"),
    [
        (False, False, ["Making", "Set [model]"]),
        (False, True, ["Making", "Trying [red]", "Left out", "Set [model]"]),
        (True, False, ["Set [model]"]),
    ],
)
def test_warnings_stay_and_progress_is_plain_in_a_log(monkeypatch, is_terminal, is_verbose, lines):
    terminal = {"force_terminal": is_terminal, "force_interactive": is_terminal, "_environ": {}}
    console = Console(file=(screen := StringIO()), markup=False, highlight=False, **terminal)
    monkeypatch.setattr(build_display, "on_stderr", lambda: console)
    with build_display.progress_display(is_verbose) as say:
        for text in (Progress("Making"), Tick("Trying [red]"), Detail("Left out"), "Set [model]"):
            say(text)
    # A terminal's line is erased before it is written again, and the last one at the end.
    left = [line.rpartition("\x1b[2K")[2] for line in screen.getvalue().split("\n")]
    assert left[: -1 - is_terminal] == lines
    assert ("Trying [red]" in screen.getvalue()) == (is_terminal or is_verbose)
    assert screen.getvalue().endswith("\x1b[2K") == is_terminal


@pytest.mark.slow
def test_the_table_has_what_ships_and_only_verbose_has_the_rest(tmp_path):
    init(tmp_path, str(models.save_timm_resnet(tmp_path)), None, None)
    model = {"sizes": [32, 2], "precisions": ["fp32"], "webgl_sizes": []}
    edit_project(tmp_path, model=model, backends=["compiled"], min_agreement=0.99)
    plain, verbose = (tierwise_in_process("build", *f, cwd=tmp_path) for f in ([], ["--verbose"]))
    assert plain.stdout == verbose.stdout and plain.stdout.startswith("<script src=")
    [row] = (line.split() for line in plain.stderr.splitlines() if "fp32-" in line)
    assert row[:2] == ["fp32-32", "compiled"] and "1.000" in row
    assert "Set `licence`" in plain.stderr and "Next, run `tierwise serve`" in plain.stderr
    assert "1 variant was left out" in plain.stderr
    assert "left out fp32-2: " in verbose.stderr
