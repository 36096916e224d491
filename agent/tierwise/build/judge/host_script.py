"""Loads the user's script on the build machine, as far as it can run there, so that its hooks can
be used to calibrate and judge variants."""

import ctypes
import io
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field, replace
from functools import partial

from tierwise.build.cache.keys import Key, Witness
from tierwise.build.causes import stop_if_machine_fault
from tierwise.build.judge.script_inputs import code_of, watched
from tierwise.build.messages import Say
from tierwise.errors import TierwiseError
from tierwise.formats.settings import VisionSettings
from tierwise.vision.decide.hooks import Script, hook_kinds

# The time-out is generous, so that a slow hook on a busy machine does not change what is built.
LEAST_PATIENCE_S = 60
KINDS_IN_A_BUILD = ("preprocess", "decode", "before_stage")


@dataclass(frozen=True)
class HostScript:
    """The script as one stage sees it. Of the project's settings, `settings` has only those that
    hooks are given."""

    script: Script = field(default_factory=Script)
    settings: VisionSettings = field(default_factory=VisionSettings)
    # Runs the script again. A step starts with that, so that what an earlier step left in the
    # script's variables cannot matter, whether that step ran or was cached.
    anew: Callable[[], Script] = Script
    code: str = ""
    witness: Witness = field(default_factory=Witness)
    # True if the preprocess hook cannot run here, so the model cannot be given its real input.
    lacks_preprocess: bool = False
    # A decode hook may read any output, even if it cannot run here.
    has_decode: bool = False

    @property
    def whole_key(self) -> Key:
        """What the results of any hook of any stage depend on."""
        return Key.of(self.code, self.witness, self.settings)

    def key(self, *kinds: str) -> Key:
        """What the results of the stage's hooks of these kinds depend on."""
        hooks = [hook for kind in kinds for hook in self.script.hooks(kind)]
        flags = self.lacks_preprocess, "decode" in kinds and self.has_decode
        if not hooks:
            return Key.of(flags)
        given = any("settings" in hook.parameters for hook in hooks) and self.settings.settings
        return Key.of(flags, self.code, self.witness, given, self.settings.hook_timeout_ms)


def load_on_host(
    source: str,
    name: str,
    stage: str,
    settings: VisionSettings,
    try_preprocess: Callable[[HostScript], object],
    note: Say,
) -> HostScript:
    """Runs the script only if it has a hook that affects results. If it imports something that only
    a browser has, the build goes on without its hooks, and says so."""
    needed = hook_kinds(source) & set(KINDS_IN_A_BUILD)
    if not needed:
        return HostScript()
    witness, has_decode = Witness(), "decode" in needed
    given = VisionSettings(settings=settings.settings, hook_timeout_ms=settings.hook_timeout_ms)

    def anew() -> Script:
        return Script(source, name, partial(_deadline, witness)).of_stage(stage)

    try:
        host = HostScript(anew(), given, anew, code_of(source, witness), witness)
        try_preprocess(host)
    except TierwiseError as error:
        stop_if_machine_fault(error)
        if "preprocess" in needed and not isinstance(error.__cause__, ImportError):
            raise
        note(cannot_run(name, " and ".join(sorted(needed, reverse=True)), error))
        return HostScript(lacks_preprocess="preprocess" in needed, has_decode=has_decode)
    return replace(host, has_decode=has_decode)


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
def _deadline(witness: Witness, _: str, timeout_ms: float) -> Iterator[None]:
    """Raises `_Stuck` in this thread after the time-out. Unlike a signal, this works on Windows and
    in any thread."""
    arguments = ctypes.c_ulong(threading.get_ident()), ctypes.py_object(_Stuck)
    patience = max(LEAST_PATIENCE_S, timeout_ms / 1000)
    timer = threading.Timer(patience, ctypes.pythonapi.PyThreadState_SetAsyncExc, arguments)
    timer.start()
    try:
        # What a hook prints would be repeated endlessly.
        with redirect_stdout(io.StringIO()), watched(witness):
            yield
    finally:
        timer.cancel()
