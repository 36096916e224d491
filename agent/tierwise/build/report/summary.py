"""The plans that ship, and whether they are fit to. The page and the console both show this."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from tierwise.backends import COMPILED
from tierwise.backends.backend import BackendFacts
from tierwise.build.judge.admission import FEWEST_SUBJECTS
from tierwise.build.judge.samples.samples import ENOUGH_LABELS
from tierwise.core.choose.ranking import Candidate, Observations, rank
from tierwise.core.choose.tiered_config import TieredConfig
from tierwise.errors import TierwiseError
from tierwise.formats.config import Layers
from tierwise.formats.descriptor import Descriptor
from tierwise.formats.release import QualityBasis, Release, Variant

Fitness = Literal["unfit", "unproven", "fit_if_right", "fit"]
HEADLINES: dict[Fitness, str] = {
    "unfit": "Not fit to ship",
    "unproven": "Not yet shown to be fit to ship",
    "fit_if_right": "Fit to ship, if the pictures in the report look right",
    "fit": "Fit to ship",
}
# Below this, most answers are wrong. A project that knows better sets `min_quality`.
LEAST_QUALITY = 0.5
# The verdict names a plan that keeps less than this share of the best quality.
NOTABLE_SHARE = 0.8
ON_CPUS = dict.fromkeys((COMPILED, "wasm"), BackendFacts(True, features=("simd", "relaxed-simd")))
# The verdict is for the first. Neither has a GPU or threads, which a page cannot count on.
DEVICES = {
    "laptop": Descriptor(ON_CPUS, cores=1, cpu_score=1, memory_headroom_mb=2048),
    "slow phone": Descriptor(ON_CPUS, cores=1, cpu_score=0.25, memory_headroom_mb=512),
}
TIMES_REST_ON = (
    "Times are the agent's own estimates for 95% of frames, on one thread with no GPU. The laptop "
    "has a CPU score of 1, and the slow phone 0.25. `tierwise matrix` measures them in a browser."
)
ONE_RUN_EACH = "A frame is counted as one run of each stage. Every further object takes longer."


@dataclass(frozen=True)
class Evidence:
    """What one stage was judged on."""

    basis: QualityBasis
    is_bundled: bool = False
    is_labelled: bool = False
    # Why the build did not run the stage as a device will, if it did not.
    unfit_because: str = ""


@dataclass(frozen=True)
class Time:
    ms: float
    fits: bool
    is_chosen: bool


@dataclass(frozen=True)
class Row:
    """One variant, with the backend that the first device would run it on. `times` lacks the
    devices that cannot run it or may not, and `ruled_out` says why the first is among them."""

    variant: str
    backend: str
    other_backends: tuple[str, ...]
    quality: float | None
    download_bytes: int
    times: dict[str, Time]
    ruled_out: str = ""

    @property
    def chosen_by(self) -> list[str]:
        return [device for device, time in self.times.items() if time.is_chosen]


@dataclass(frozen=True)
class Reason:
    """`allows` is the best verdict that this leaves possible."""

    allows: Fitness
    text: str
    # Bad news that does not change the verdict.
    is_caveat: bool = False


@dataclass(frozen=True)
class Summary:
    """`reasons` has the worst first, and `budgets_ms` goes by device."""

    rows: tuple[Row, ...]
    budgets_ms: dict[str, float]
    reasons: tuple[Reason, ...]
    times_rest_on: str

    @property
    def fitness(self) -> Fitness:
        return self.reasons[0].allows

    @property
    def headline(self) -> str:
        return HEADLINES[self.fitness]


def summarise(release: Release, evidence: Mapping[str, Evidence]) -> Summary:
    """`evidence` goes by stage."""
    reasons = list(_of_evidence(evidence))
    try:
        configs = TieredConfig.of(Layers((release.config,)), release)
    except TierwiseError as error:
        devices = []
        reasons.append(Reason("unfit", f"No agent can start with this [config]. {error}"))
    else:
        devices = [_Device.of(name, release, configs) for name in DEVICES]
        reasons += filter(None, map(_of_quality, devices))
        reasons += _of_the_lightest(devices[-1])
        reasons += (_of_time(device, is_decisive=device is devices[0]) for device in devices)
    best_first = sorted(release.variants, key=lambda variant: -variant.quality)
    return Summary(
        tuple(_row(variant, devices) for variant in best_first),
        {device.name: device.budget_ms for device in devices},
        tuple(sorted(reasons, key=lambda r: (list(HEADLINES).index(r.allows), not r.is_caveat))),
        f"{TIMES_REST_ON} {ONE_RUN_EACH}" if release.stages else TIMES_REST_ON,
    )


def milliseconds(value: float) -> str:
    return f"{value:.0f} ms" if value >= 10 else f"{value:.2g} ms"


@dataclass(frozen=True)
class _Device:
    """One of `DEVICES`, with the plans in the order in which its agent would try them."""

    name: str
    budget_ms: float
    has_min_quality: bool
    allows_cpu: bool
    ranking: list[Candidate]

    @classmethod
    def of(cls, name: str, release: Release, configs: TieredConfig) -> "_Device":
        device = configs.base.tiered(DEVICES[name])
        config = configs.by_tier.get(device.tier, configs.base)
        ranking = rank(release, device, config, Observations())
        on_cpus = [candidate for candidate in ranking if candidate.plan.backend in ON_CPUS]
        allows_cpu = any(
            config.allows(one.plan.backend) and config.variant in (None, one.plan.variant.id)
            for one in on_cpus
        )
        return cls(name, config.budget_ms, config.min_quality > 0, allows_cpu, on_cpus)

    @property
    def choice(self) -> Candidate | None:
        return next((one for one in self.ranking if one.status != "rejected"), None)

    def best_for(self, variant: Variant) -> Candidate | None:
        return next((one for one in self.ranking if one.plan.variant.id == variant.id), None)


def _row(variant: Variant, devices: list[_Device]) -> Row:
    first = devices[0].best_for(variant) if devices else None
    parts = variant.by_stage.values()
    backend = first.plan.backend if first else variant.backends[0]
    files = set(first.plan.model_files) if first else {part.file for part in parts}
    return Row(
        variant.id,
        backend,
        tuple(name for name in variant.backends if name != backend),
        variant.quality if variant.is_quality_known else None,
        sum(file.size for file in files),
        {
            device.name: Time(best.expected_ms, best.status == "fits", best is device.choice)
            for device in devices
            if (best := device.best_for(variant)) and best.status != "rejected"
        },
        first.reason if first and first.status == "rejected" else "",
    )


def _of_evidence(evidence: Mapping[str, Evidence]) -> Iterator[Reason]:
    for name, stage in evidence.items():
        basis, subject = stage.basis, f'The stage "{name}"' if len(evidence) > 1 else "The model"
        found = f"finds something in {basis.found} of the {basis.samples} pictures that judge it"
        if doubt := stage.unfit_because or basis.unknown_because:
            yield Reason("unproven", f"{subject} could not be judged: {doubt}.")
        elif basis.found < FEWEST_SUBJECTS:
            yield Reason(
                "unproven", f"{subject} {found}, and at least {FEWEST_SUBJECTS} are needed."
            )
        elif stage.is_labelled:
            enough = basis.found >= ENOUGH_LABELS
            judged = f"{subject} was judged against the labels of {basis.samples} of your samples"
            few = f", and finds something in {basis.found}, which is too few to rely on"
            yield Reason("fit" if enough else "fit_if_right", f"{judged}{'' if enough else few}.")
        elif not stage.is_bundled:
            problem = "They have no labels, so only you can tell whether its answers are right."
            yield Reason("fit_if_right", f"{subject} {found}. {problem}")
    if any(stage.is_bundled for stage in evidence.values()):
        problem = "The build saw only the photos that come with Tierwise."
        cure = "Set `samples` in tierwise.toml to pictures like those that your app will see."
        yield Reason("unproven", f"{problem} {cure}")


def _of_quality(device: _Device) -> Reason | None:
    choice = device.choice
    is_judged = choice and choice.plan.variant.is_quality_known and not device.has_min_quality
    if not (choice and is_judged and choice.quality < LEAST_QUALITY):
        return None
    problem = f"The plan for a {device.name} has a quality of only {choice.quality:.3f}."
    cure = "Check how the model is read, or set `min_quality` to what is good enough for you."
    return Reason("unfit", f"{problem} {cure}")


def _of_the_lightest(device: _Device) -> Iterator[Reason]:
    """Devices that are slower still step further down, and no page is told of a wrong answer."""
    usable = [one for one in device.ranking if one.status != "rejected"]
    known = sorted((c for c in usable if c.plan.variant.is_quality_known), key=lambda c: c.quality)
    if known and known[0].quality < NOTABLE_SHARE * known[-1].quality:
        worst = f"{known[0].plan.variant.id}, whose quality is {known[0].quality:.3f}"
        problem = f"A device that is short of time may step down to {worst}."
        yield Reason("fit", f"{problem} A higher `min_quality` forbids that.", is_caveat=True)


def _of_time(device: _Device, is_decisive: bool) -> Reason:
    def objection(allows: Fitness, problem: str, cure: str = "") -> Reason:
        return Reason(allows, problem + cure) if is_decisive else Reason("fit", problem, True)

    name, choice = device.name, device.choice
    if not device.allows_cpu:
        problem = f"No plan is for a browser's CPU, so the build has no time for a {name}."
        return objection("unproven", problem)
    if not choice:
        return objection("unfit", f"No plan can run on a {name}: {device.ranking[0].reason}.")
    time, budget = milliseconds(choice.expected_ms), f"the budget of {device.budget_ms:g} ms"
    if choice.status == "fits":
        return Reason("fit", f"A {name} should run {choice.plan.id} in {time}, within {budget}.")
    problem = f"A {name} is likely to miss {budget}. Its quickest plan should take {time}."
    return objection(
        "unfit", problem, " Raise `budget_ms`, or add a smaller size or lighter model."
    )
