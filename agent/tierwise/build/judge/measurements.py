"""What is measured of one model, before any of it is judged. Each measurement is cached."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from tierwise.backends.backend import Precision
from tierwise.build.cache.keys import Key
from tierwise.build.cache.steps import step
from tierwise.build.judge.previews import Outputs
from tierwise.build.judge.quality import Standard
from tierwise.build.judge.runs import Answers, SampleRuns
from tierwise.build.project import MAIN, ModelEntry, Size, size_name
from tierwise.build.sources.fetch import Source
from tierwise.formats.model import ModelSpec
from tierwise.formats.release import CompiledModel, Variant

if TYPE_CHECKING:
    from tierwise.build.judge.measuring import Measurer

# Larger outputs take longer to keep than to compute again.
MOST_OUTPUT_BYTES = 32_000_000


@dataclass(frozen=True)
class Candidate:
    """A variant that could be made. `backends` leaves out `compiled`, which it has yet to earn."""

    name: str
    precision: Precision
    size: Size
    backends: tuple[str, ...]
    # False if it does the source's own arithmetic, at the source's own size.
    is_derived: bool
    is_for_the_compiler: bool

    @property
    def is_rounded(self) -> bool:
        """Whether it is tried with a GPU's rounding. A CPU computes fp16 in fp32."""
        return self.precision == "fp16" and self.backends != ("wasm",)


@dataclass(frozen=True)
class Survey:
    """What the source model showed. `spec` has the names that the project left open."""

    spec: ModelSpec
    largest_size: Size
    is_fixed_size: bool
    candidates: list[Candidate]
    # The source as it is, which may or may not be among the candidates.
    unconverted: Candidate
    answers: Answers
    # That of the stage's first model.
    standard: Standard
    notes: list[str]


@dataclass(frozen=True)
class Trial:
    """A candidate that was made and run. Its `variant` has no quality or agreement yet. `fault` is
    a reason to leave it out whatever its answers, which it then may lack."""

    variant: Variant
    answers: Answers | None
    fault: str = ""


@dataclass(frozen=True)
class Measurements:
    """`best` is the stage's first model, unless this is that one. A method that returns a string
    says why the thing cannot be done."""

    entry: ModelEntry
    spec: ModelSpec
    source: Source
    runs: SampleRuns
    best: "Measurements | None" = None

    @cached_property
    def key(self) -> Key:
        best = self.best and self.best.key
        return Key.of(self.model_key, self.entry.as_measured(), self.spec, self.runs.key, best)

    @cached_property
    def model_key(self) -> Key:
        return Key.of(self.source.files, self.source.member)

    @cached_property
    def survey(self) -> Survey:
        return step("survey", [self.key], lambda: self._measurer.survey())

    def trial(self, candidate: Candidate) -> Trial | str:
        return step("trial", [self.key, candidate], lambda: self._measurer.trial(candidate))

    def outputs(self, candidate: Candidate) -> Outputs:
        """On the report's pictures."""
        inputs = [self.key, candidate]
        return step("outputs", inputs, lambda: self._measurer.outputs(candidate), MOST_OUTPUT_BYTES)

    def modules(self, candidate: Candidate) -> list[CompiledModel] | str:
        """For its own size, and then for each of its other widths."""
        candidate = replace(candidate, backends=())  # they make no difference to it
        return step("modules", [self.key, candidate], lambda: self._measurer.modules(candidate))

    def advice(self) -> str:
        """For a model of a fixed size that ships at no other."""
        return step("advice", [self.key], lambda: self._measurer.advice())

    def name_of(self, kind: str, size: Size) -> str:
        return f"{self.prefix}{kind}-{size_name(size)}"

    @property
    def prefix(self) -> str:
        return "" if self.entry.name == MAIN else f"{self.entry.name}-"

    @cached_property
    def _measurer(self) -> "Measurer":
        from tierwise.build.judge.measuring import Measurer  # importing onnx takes a second

        return Measurer(self)
