"""What a build says. A plain string is a warning that the user should act on."""

from collections.abc import Callable

Say = Callable[[str], None]


class Progress(str):
    """What the build has started to do."""


class Tick(Progress):
    """A part of that, which is too small for a line of its own in a log."""


class Detail(str):
    """A finding that needs no action. Only the report and `--verbose` show it."""
