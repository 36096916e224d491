"""The user's own Python file, and the decorators that mark its hooks."""

import copy
import inspect
import linecache
import sys
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property, partial
from types import ModuleType
from typing import Any, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from tierwise.errors import TierwiseError
from tierwise.formats.schema import nearest
from tierwise.formats.stages import FIRST_STAGE
from tierwise.vision.input.geometry import RGB_BYTES, Picture
from tierwise.vision.input.warp import Warp

Function = TypeVar("Function", bound=Callable[..., Any])
Guard = Callable[[str, float], AbstractContextManager[None]]

MARK = "_tierwise_hook"
IMPORT_TIMEOUT_MS = 30_000
# A hook asks for what it needs by naming its parameters.
OFFERED = {
    "on_result": ("result", "frame", "settings", "state", "emit", "stages", "variant"),
    "before_stage": ("objects", "frame", "settings"),
    "preprocess": ("frame", "pixels", "settings"),
    "decode": ("outputs", "to_frame", "size", "labels", "frame", "settings"),
}


def on_result(function: Function) -> Function:
    """Marks a function to call with each result. It may take `result`, `frame`, `settings`,
    `state`, `emit`, `stages` and `variant`."""
    return _mark("on_result", FIRST_STAGE, function)


def before_stage(stage: str) -> Callable[[Function], Function]:
    """Marks a function that gets the `objects` that this stage is about to crop, and returns those
    to keep. It may also take `frame` and `settings`."""
    if not isinstance(stage, str):
        raise TypeError('before_stage needs the name of a stage, as in @before_stage("breed").')
    return partial(_mark, "before_stage", stage)


@overload
def preprocess(function: Function) -> Function: ...
@overload
def preprocess(*, stage: str) -> Callable[[Function], Function]: ...
def preprocess(function: Any = None, *, stage: str = FIRST_STAGE) -> Any:
    """Marks the function that makes the input tensor. It may take `frame`, `settings` and
    `pixels`, the picture as resized for the model."""
    return _marker("preprocess", stage, function)


@overload
def decode(function: Function) -> Function: ...
@overload
def decode(*, stage: str) -> Callable[[Function], Function]: ...
def decode(function: Any = None, *, stage: str = FIRST_STAGE) -> Any:
    """Marks the function that makes the result. It may take `outputs`, `to_frame`, `size`,
    `labels`, `frame` and `settings`."""
    return _marker("decode", stage, function)


def _marker(kind: str, stage: str, function: Any) -> Any:
    if isinstance(function, str):
        raise TypeError(f'Name the stage as in @{kind}(stage="{function}").')
    return _mark(kind, stage, function) if function else partial(_mark, kind, stage)


def _mark(kind: str, stage: str, function: Function) -> Function:
    if inspect.iscoroutinefunction(function):
        raise TypeError(f"{function.__name__} is async, but hooks are not awaited. Remove `async`.")
    for name in inspect.signature(function).parameters:
        if name not in OFFERED[kind]:
            cure = f'Did you mean "{nearest(name, OFFERED[kind])}"?'
            raise TypeError(f'A {kind} hook can take {OFFERED[kind]}, and not "{name}". {cure}')
    setattr(function, MARK, (kind, stage))
    return function


class Frame:
    """The whole frame, as a hook sees it. It is valid only during the hook, and its pixels are read
    only if the hook asks for them."""

    def __init__(self, picture: Picture) -> None:
        self._picture = picture
        self.width, self.height, self.timestamp = picture.width, picture.height, picture.timestamp

    @cached_property
    def pixels(self) -> NDArray[np.uint8]:
        """RGB, as (height, width, 3)."""
        size = self.width, self.height
        return np.asarray(self._picture.read(Warp.scaling(size, *size, "nearest"), RGB_BYTES)[0])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.pixels, dtype, copy=copy)

    def to_pil(self) -> Any:
        """Needs `packages = ["pillow"]` in tierwise.toml."""
        from PIL import Image

        return Image.fromarray(self.pixels)


@dataclass(frozen=True)
class Hook:
    kind: str
    stage: str
    function: Callable[..., Any]
    parameters: tuple[str, ...]


class Script:
    """The user's script. `guard` tells the page before a step that may block, so that the page can
    end the step if it hangs. `hung` names the steps that hung before, which are not run again."""

    def __init__(
        self,
        source: str = "",
        name: str = "script.py",
        guard: Guard = lambda *_: nullcontext(),
        hung: Collection[str] = (),
    ) -> None:
        self._guard, self._hung, self._stage = guard, hung, FIRST_STAGE
        module = ModuleType("tierwise_script")
        if source:
            sys.modules[module.__name__] = module  # dataclasses look their module up
            linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)

            def run() -> None:
                exec(compile(source, name, "exec", dont_inherit=True), vars(module))

            self._run(name, IMPORT_TIMEOUT_MS, run)
        self._hooks = [
            Hook(kind, stage, value, tuple(inspect.signature(value).parameters))
            for value in vars(module).values()
            if inspect.isfunction(value) and MARK in vars(value)
            for kind, stage in [vars(value)[MARK]]
        ]
        for hook in self._hooks:
            is_twice = len(self.of_stage(hook.stage).hooks(hook.kind)) > 1
            if is_twice and hook.kind in ("preprocess", "decode"):
                raise TierwiseError("hook_error", f"{name} has two {hook.kind} hooks. Keep one.")

    @cached_property
    def reads_pixels(self) -> bool:
        return any({"frame", "pixels"}.intersection(hook.parameters) for hook in self._hooks)

    def of_stage(self, stage: str) -> "Script":
        """A copy of the script whose `hooks()` returns the hooks of this stage."""
        script = copy.copy(self)
        script._stage = stage
        return script

    def require_stages(self, stages: Collection[str], cropping: Collection[str]) -> None:
        """Refuses a hook that names a missing stage, because it would silently never be called."""
        for hook in self._hooks:
            known = cropping if hook.kind == "before_stage" else stages
            if hook.stage not in known:
                kind = "stage that crops" if known is cropping else "stage"
                cure = f'Did you mean "{nearest(hook.stage, known)}"?' if known else "Remove it."
                problem = f'{hook.function.__name__} is for "{hook.stage}", which is no {kind}.'
                raise TierwiseError("hook_error", f"{problem} {cure}")

    def hooks(self, kind: str) -> list[Hook]:
        return [hook for hook in self._hooks if (hook.kind, hook.stage) == (kind, self._stage)]

    def call(self, hook: Hook, timeout_ms: float, **offered: Any) -> Any:
        arguments = {name: offered[name] for name in hook.parameters}
        return self._run(hook.function.__name__, timeout_ms, lambda: hook.function(**arguments))

    def _run(self, name: str, timeout_ms: float, work: Callable[[], Any]) -> Any:
        step = f"hook:{name}:{timeout_ms:g}"  # with another time-out, it gets another try
        if step in self._hung:
            raise TierwiseError(
                "hook_timeout",
                f"{name} did not return in {timeout_ms:g} ms, so it was ended and is no longer "
                "called. Make it quicker, or raise hook_timeout_ms.",
            )
        try:
            with self._guard(step, timeout_ms):
                return work()
        except (Exception, SystemExit) as error:
            from traceback import format_exception  # only errors pay for this import

            trace = error.__traceback__
            while trace and trace.tb_frame.f_globals is globals():
                trace = trace.tb_next
            details = "".join(format_exception(type(error), error, trace))
            raise TierwiseError("hook_error", f"{name} raised an error:\n{details}") from error


def hook_kinds(source: str) -> set[str]:
    """The names of a script's decorators, found without running it."""
    import ast  # only the host's tools pay for this import

    functions = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.FunctionDef))
    names = (getattr(d, "func", d) for f in functions for d in f.decorator_list)
    return {ast.unparse(name).rpartition(".")[2] for name in names}
