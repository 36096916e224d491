"""Loads the user's script on the build machine, as far as it can run there, so that its hooks can
be used to calibrate and judge variants."""

import ctypes
import io
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field

from tierwise.build.causes import stop_if_machine_fault
from tierwise.errors import TierwiseError
from tierwise.vision.decide.hooks import Script, hook_kinds

# The time-out is generous, so that a slow hook on a busy machine does not change what is built.
LEAST_PATIENCE_S = 60


@dataclass(frozen=True)
class HostScript:
    script: Script = field(default_factory=Script)
    # True if the preprocess hook cannot run here, so the model cannot be given its real input.
    lacks_preprocess: bool = False
    # A decode hook may read any output, even if it cannot run here.
    has_decode: bool = False


def load_on_host(
    source: str, name: str, try_preprocess: Callable[[Script], object], note: Callable[[str], None]
) -> HostScript:
    """Runs the script only if it has a hook that affects results. If it imports something that only
    a browser has, the build goes on without its hooks, and says so."""
    needed = hook_kinds(source) & {"preprocess", "decode", "before_stage"}
    if not needed:
        return HostScript()
    try:
        script = Script(source, name, _deadline)
        try_preprocess(script)
    except TierwiseError as error:
        stop_if_machine_fault(error)
        if "preprocess" in needed and not isinstance(error.__cause__, ImportError):
            raise
        note(cannot_run(name, " and ".join(sorted(needed, reverse=True)), error))
        return HostScript(lacks_preprocess="preprocess" in needed, has_decode="decode" in needed)
    return HostScript(script, has_decode="decode" in needed)


def cannot_run(subject: str, hooks: str, error: TierwiseError) -> str:
    cause, lead = error.__cause__, f"{subject} cannot run here, so variants are judged without"
    if isinstance(cause, ImportError):
        cure = "Install that package here, or import it only inside the hook that needs it."
        return f"{lead} {hooks}: {cause}. {cure}"
    return f"{lead} {hooks}. It may fail in a page too. {error}".rstrip()


class _Stuck(SystemExit):
    """Ends a hook that hangs. It is a SystemExit, so that the hook's own `except Exception` cannot
    swallow it."""

    def __str__(self) -> str:
        return "it did not return, and was ended"


@contextmanager
def _deadline(_: str, timeout_ms: float) -> Iterator[None]:
    """Raises `_Stuck` in this thread after the time-out. Unlike a signal, this works on Windows and
    in any thread."""
    arguments = ctypes.c_ulong(threading.get_ident()), ctypes.py_object(_Stuck)
    patience = max(LEAST_PATIENCE_S, timeout_ms / 1000)
    timer = threading.Timer(patience, ctypes.pythonapi.PyThreadState_SetAsyncExc, arguments)
    timer.start()
    try:
        with redirect_stdout(io.StringIO()):  # what a hook prints would be repeated endlessly
            yield
    finally:
        timer.cancel()
