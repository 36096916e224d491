"""A release: the immutable file that names, by hash, everything that an agent runs."""

import hashlib
from dataclasses import dataclass, field, fields
from typing import Any

from tierwise.backends import COMPILED
from tierwise.backends.backend import Precision
from tierwise.errors import TierwiseError
from tierwise.formats.anatomy import Anatomy
from tierwise.formats.model import ModelSpec
from tierwise.formats.schema import Reader, trusting
from tierwise.formats.stages import FIRST_STAGE, StageSpec

# A release of format 1 has no `page`. The scripts of its time refuse any other format by name.
FORMAT = 2
READABLE_FORMATS = (1, FORMAT)


@dataclass(frozen=True)
class PinnedFile:
    """`uri` is relative to the folder that holds `release.json`."""

    uri: str
    sha256: str
    size: int


@dataclass(frozen=True)
class AgentFiles:
    version: str
    worker: PinnedFile
    python: PinnedFile
    stdlib: PinnedFile
    wheels: tuple[PinnedFile, ...]
    # Scripts that the page loads when it first needs them.
    parts: dict[str, PinnedFile] = field(default_factory=dict)
    # A memory image of Python with the agent already imported. A visit that restores it need not
    # download the standard library or the wheels.
    snapshot: PinnedFile | None = None
    # The worker that fetches and unzips the snapshot.
    unpacker: PinnedFile | None = None
    # The compiled modules that the snapshot has imported, by their paths among the packages.
    libraries: dict[str, PinnedFile] = field(default_factory=dict)


@dataclass(frozen=True)
class PageFiles:
    """The code that the loader runs in the page, under the `contract` of that number. It fetches
    the files of `ahead` at the same time."""

    contract: int
    script: PinnedFile
    ahead: tuple[PinnedFile, ...]


@dataclass(frozen=True)
class Package:
    """A wheel for the user's script. micropip reads its tags from `filename`."""

    filename: str
    file: PinnedFile


@dataclass(frozen=True)
class Runtime:
    """One build of a browser's runtime, or a box's provider. `needs` lists WebAssembly features."""

    name: str
    version: str
    backends: tuple[str, ...]
    needs: tuple[str, ...]
    worker: PinnedFile | None = None
    wasm: PinnedFile | None = None

    @classmethod
    def of_provider(cls, backend: str, version: str) -> "Runtime":
        return cls(f"ort-{backend}", version, (backend,), ())

    @property
    def is_compiled(self) -> bool:
        """Whether it only loads modules that `build` has compiled."""
        return COMPILED in self.backends

    @property
    def pin(self) -> str:
        """Identifies this build in stored timings. It changes only with the runtime's version."""
        return f"{self.name} {self.version}"

    @property
    def files(self) -> tuple[PinnedFile, ...]:
        return tuple(filter(None, (self.worker, self.wasm)))


@dataclass(frozen=True)
class Pictures:
    """The verification inputs: `count` squares of `side` pixels, as raw RGB bytes."""

    file: PinnedFile
    count: int
    side: int


@dataclass(frozen=True)
class References:
    """The signature of a variant's output for each verification picture. A model with state also
    has that of the second picture, when it follows the first in a video."""

    signatures: tuple[tuple[float, ...], ...]
    tolerance: float
    second_frame: tuple[float, ...] = ()


@dataclass(frozen=True)
class Cost:
    gflops: float
    largest_tensor_mb: float


@dataclass(frozen=True)
class QualityBasis:
    """What a variant's quality was measured on. `found` counts the samples in which the best
    variant finds anything. If `unknown_because` is set, the quality was not measured, and is a
    stand-in that serves only to rank the variants."""

    measure: str
    samples: int
    found: int
    unknown_because: str = ""

    def __str__(self) -> str:
        if self.unknown_because:
            return f"unknown: {self.unknown_because}"
        found = f"the model finds something in {self.found}"
        return f"{self.measure}, on {self.samples} sample{'s' * (self.samples != 1)}; {found}"


@dataclass(frozen=True)
class CompiledModel:
    """A variant as its own WebAssembly module, with relaxed SIMD and without. Both take the same
    weights. `gflops` is the plain convolution that should take as long as a run."""

    weights: PinnedFile
    relaxed: PinnedFile
    plain: PinnedFile
    memory_mb: float
    gflops: float


@dataclass(frozen=True)
class Width:
    """What differs when a variant takes another of its model's `widths`."""

    width: int
    references: References
    dimensions: dict[str, int] = field(default_factory=dict, hash=False)
    compiled: CompiledModel | None = None


@dataclass(frozen=True)
class ModelVariant:
    """One model at one input size and precision.

    `needs` lists features that the backend must have. `agreement` says how closely its answers
    match those of the source model that it was made from.
    """

    id: str
    model: str
    file: PinnedFile
    width: int
    height: int
    precision: Precision
    backends: tuple[str, ...]
    needs: tuple[str, ...]
    cost: Cost
    quality: float
    agreement: float
    references: References
    # The values of the input's named dimensions, for backends that need them before a run.
    dimensions: dict[str, int] = field(default_factory=dict, hash=False)
    quality_basis: QualityBasis | None = None
    # Its measured time on each backend, expressed as the GFLOPs of plain fp32 convolution that take
    # as long. That unit does not depend on the speed of the build machine.
    timed_gflops: dict[str, float] = field(default_factory=dict, hash=False)
    stage: str = FIRST_STAGE
    # True if running several crops in one batch gives the same answers as running each alone.
    takes_batches: bool = False
    compiled: CompiledModel | None = None
    widths: tuple[Width, ...] = ()

    @property
    def at_other_widths(self) -> tuple["ModelVariant", ...]:
        own = {one.name: getattr(self, one.name) for one in fields(ModelVariant)}
        own["widths"] = ()
        return tuple(_AtWidth(**own | vars(width)) for width in self.widths)

    def files_for(self, runtime: Runtime) -> tuple[PinnedFile, ...]:
        """The file with its weights, and then its module if the runtime runs one."""
        if not (runtime.is_compiled and self.compiled):
            return (self.file,)
        is_relaxed = "relaxed-simd" in runtime.needs
        return self.compiled.weights, self.compiled.relaxed if is_relaxed else self.compiled.plain

    @property
    def session_name(self) -> str:
        """Its name in a runtime worker. A worker holds only one file for the first stage, but may
        hold several for a later stage, so those names include the file's hash."""
        return self.stage if self.stage == FIRST_STAGE else f"{self.stage} {self.file.sha256[:12]}"

    @property
    def is_quality_known(self) -> bool:
        return not (self.quality_basis and self.quality_basis.unknown_because)


class _AtWidth(ModelVariant):
    """It is loaded apart by a runtime that takes inputs of only one size."""

    @property
    def session_name(self) -> str:
        return f"{super().session_name} {self.width}"


@dataclass(frozen=True)
class Variant(ModelVariant):
    """What a plan runs. In a pipeline, `stages` has one variant for each stage. The cost and the
    quality are then those of running every stage once, and the file and size are the first
    stage's."""

    stages: tuple[ModelVariant, ...] = ()

    @property
    def by_stage(self) -> dict[str, ModelVariant]:
        return {part.stage: part for part in self.stages or (self,)}

    @property
    def at_every_width(self) -> tuple[ModelVariant, ...]:
        """Each stage's variant, at each of its widths."""
        return tuple(
            one for part in self.by_stage.values() for one in (part, *part.at_other_widths)
        )

    @property
    def files(self) -> tuple[PinnedFile, ...]:
        """For every backend."""
        parts = self.by_stage.values()
        models = (part.compiled for part in self.at_every_width if part.compiled)
        compiled = (file for one in models for file in (one.weights, one.relaxed, one.plain))
        return (*(part.file for part in parts), *compiled)

    @property
    def pin(self) -> str:
        """A hash that names its models."""
        hashes = "".join(part.file.sha256 for part in self.by_stage.values())
        return hashlib.sha256(hashes.encode()).hexdigest() if self.stages else hashes


@dataclass(frozen=True)
class Guess:
    """A plan that a first visit may start to load while Python boots.

    It is for browsers whose readings are at least those in `needs`. A setting in `suits` must
    either be unset by the config file and the page, or name one of the words that are listed.
    """

    needs: dict[str, int]
    suits: dict[str, tuple[str, ...]]
    head_start: dict[str, Any]


@dataclass(frozen=True)
class Release:
    format: int
    agent: AgentFiles
    runtimes: tuple[Runtime, ...]
    models: dict[str, ModelSpec]
    variants: tuple[Variant, ...]
    pictures: Pictures
    script: PinnedFile | None = None
    packages: tuple[Package, ...] = ()
    config: dict[str, Any] = field(default_factory=dict)
    # The camera's settings under `config`, with which a page can open it before Python is up.
    camera: dict[str, Any] = field(default_factory=dict)
    # A page takes the first that applies.
    guesses: tuple[Guess, ...] = ()
    # The stages after the first.
    stages: dict[str, StageSpec] = field(default_factory=dict)
    page: PageFiles | None = None
    # By the name of the stage in whose result the keypoints appear.
    anatomy: dict[str, Anatomy] = field(default_factory=dict)

    @property
    def files(self) -> set[PinnedFile]:
        agent = self.agent
        return {
            *(agent.worker, agent.python, agent.stdlib, *agent.wheels, self.pictures.file),
            *agent.parts.values(),
            *agent.libraries.values(),
            *(file for runtime in self.runtimes for file in runtime.files),
            *(file for variant in self.variants for file in variant.files),
            *(package.file for package in self.packages),
            *filter(None, [self.script, agent.snapshot, agent.unpacker]),
            *([self.page.script] if self.page else []),
        }

    def variant(self, variant_id: str) -> Variant:
        return {variant.id: variant for variant in self.variants}[variant_id]


def read_release(data: Any) -> Release:
    found = data.get("format") if isinstance(data, dict) else None
    if found not in READABLE_FORMATS:
        raise TierwiseError(
            "bad_release",
            f"The release has format {found}, and this Tierwise reads up to format {FORMAT}. "
            "Upgrade Tierwise, or run `tierwise build` again.",
        )
    return Reader("the release", code="bad_release", skips_unknown_keys=True).read(Release, data)


# A browser's agent runs only the release that it was built with, and has checked its hash. The way
# to make that release is worked out on import, and so comes ready in the snapshot.
own_release = trusting(Release)
