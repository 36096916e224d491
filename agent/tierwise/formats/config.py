"""The one schema of settings, and how its layers combine."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import reduce
from typing import Annotated, Any, Literal

from tierwise.backends import ON_BOXES, BackendName
from tierwise.formats.descriptor import Descriptor, Tier, known, tier_of
from tierwise.formats.renames import current_backends
from tierwise.formats.schema import (
    Between,
    Count,
    Migrated,
    NonNegative,
    PartOf,
    Reader,
    Share,
    Spelling,
    from_text,
    merge,
    nearest,
    to_data,
)
from tierwise.formats.settings import VisionSettings

Milliseconds = Annotated[float, Between(1)]
Layer = dict[str, Any]
Backends = Annotated[tuple[BackendName, ...], Migrated(current_backends)]
# A script tag's unknown attribute is taken for a misspelt setting only if it is at least this
# similar to a setting's name. Others probably belong to a framework or a consent tool.
LIKENESS_OF_A_TYPO = 0.75

DEFAULT_TIERS = (
    Tier(
        "high",
        needs_gpu=True,
        min_cores=4,
        min_cpu_score=0.8,
        min_memory_headroom_mb=1024,
        max_thermal="fair",
    ),
    Tier("mid", min_cpu_score=0.4, min_memory_headroom_mb=600, max_thermal="serious"),
    Tier("mid", needs_gpu=True, min_cpu_score=0.8, max_thermal="serious"),
    Tier("low"),
)


# The settings that affect which plan is chosen.
SELECTING = (
    *("budget_ms", "backends", "variant", "min_quality", "quality_tolerance"),
    *(
        "allow_software_gpu",
        "threads",
        "graph_capture",
        "backend_options",
        "unknown_memory_mb",
        "descriptor",
    ),
)


@dataclass(frozen=True)
class Canary:
    release: str
    share: Share


@dataclass(frozen=True)
class Config(VisionSettings):
    format: Literal[1] = 1
    release: str | None = None
    config: str | None = None
    canary: Canary | None = None
    config_poll_s: Annotated[float, Between(0.5, 1e6)] | None = None
    baseline: str | None = None
    models_url: str | None = None
    spare_cache_mb: NonNegative = 100

    collector: str | None = None
    cohort: str | None = None
    device_id: str | None = None
    telemetry_sample: Share = 1
    telemetry_consent: bool = True
    telemetry_interval_s: Annotated[float, Between(0.1, 3600)] = 30

    budget_ms: Milliseconds = 200
    backends: Backends = ("webgpu", "webgl", "compiled", "wasm")
    variant: str | None = None
    give_up: tuple[Literal["objects", "frames"], ...] = ()
    min_quality: Share = 0
    quality_tolerance: Share = 0.05
    allow_software_gpu: bool = False
    threads: Count | None = None
    graph_capture: bool | None = None
    backend_options: dict[str, dict[str, Any]] = field(default_factory=dict)
    unknown_memory_mb: NonNegative = 300

    optional_download_mb: NonNegative = 50
    remember_days: NonNegative = 7

    max_fps: Annotated[float, Between(0.01)] | None = None
    duty_cycle: Annotated[float, Between(0.01, 1)] = 1
    background: Literal["pause", "continue"] = "pause"

    probe_timeout_ms: Milliseconds = 3_000
    load_timeout_ms: Milliseconds = 60_000
    run_timeout_ms: Milliseconds = 3_000

    descriptor: Annotated[dict[str, Any], PartOf(lambda: Descriptor)] = field(default_factory=dict)
    tiers: tuple[Tier, ...] = DEFAULT_TIERS
    tier_overrides: dict[str, Annotated[Layer, PartOf(lambda: Config)]] = field(
        default_factory=dict
    )

    def __post_init__(self) -> None:
        if not self.tiers:
            raise ValueError("tiers is empty. Give at least one row, or leave the key out.")
        names = [row.name for row in self.tiers]
        for name in self.tier_overrides:
            if name not in names:
                raise ValueError(
                    f'there are overrides for "{name}", which is not in the tier table. '
                    f'Did you mean "{nearest(name, names)}"?'
                )

    def selects_differently_from(self, other: "Config") -> bool:
        return any(getattr(self, key) != getattr(other, key) for key in SELECTING)

    def allows(self, backend: str) -> bool:
        """Browsers and edge boxes share the `backends` list. If it names none of a box's providers,
        it was written for browsers, and a box may use any provider."""
        is_about_browsers = not set(self.backends) & set(ON_BOXES)
        return backend in self.backends or (is_about_browsers and backend in ON_BOXES)

    def headroom_mb(self, device: Descriptor) -> float:
        return known(device.memory_headroom_mb, self.unknown_memory_mb)

    def tiered(self, device: Descriptor) -> Descriptor:
        measured = tier_of(device, self.tiers, self.headroom_mb(device))
        return replace(device, tier=self.descriptor.get("tier", measured))


@dataclass(frozen=True)
class Layers:
    """Checked layers of config, earliest first."""

    stack: tuple[Layer, ...] = ()

    def add(self, data: object, where: str, spell: Spelling = str) -> "Layers":
        reader = Reader(where, spell)
        layers = Layers((*self.stack, reader.check(Config, data)))
        for tier in (None, *layers._merged(None).get("tier_overrides", ())):
            reader.build(Config, layers._merged(tier))
        return layers

    def amend(self, data: object, where: str, spell: Spelling = str) -> "Layers":
        """Merges a change into the last layer. Adding a layer each time would pile up thousands of
        them when an app calls `configure()` from a slider."""
        added = self.add(data, where, spell)
        *earlier, last, change = added.stack
        # Merging would overwrite the `null` that removed a rule, and an earlier layer's keys for
        # that rule would apply again. So a rule that is added back is stored with all its keys.
        removed = {name for name, rule in last.get("rules", {}).items() if rule is None}
        whole = {
            name: to_data(added.resolve().rules[name])
            for name in removed.intersection(change.get("rules", ()))
        }
        change = merge(change, {"rules": whole}) if whole else change
        return Layers((*earlier, merge(last, change)))

    def replacing(self, index: int, data: object, where: str) -> "Layers":
        changed = Layers(self.stack[:index]).add(data, where)
        return reduce(
            lambda layers, later: layers.add(later, where), self.stack[index + 1 :], changed
        )

    def add_text(self, texts: Mapping[str, str], where: str, spell: Spelling = str) -> "Layers":
        """Adds a layer whose values are all text, as in attributes, flags and variables."""
        kinds = {spell(setting.name): setting.type for setting in fields(Config)}
        data = {key: from_text(kinds.get(key), text) for key, text in texts.items()}
        return self.add(data, where, spell)

    def add_attributes(self, attributes: Mapping[str, str]) -> "Layers":
        own = {name: text for name, text in attributes.items() if _is_meant_for_us(name)}
        return self.add_text(own, "the script tag", _attribute_name)

    def resolve(self, tier: str | None = None) -> Config:
        return Reader("config").build(Config, self._merged(tier))

    def _merged(self, tier: str | None) -> Layer:
        # A tier's overrides go right after the layer that holds them. They win over that layer's
        # other settings, and later layers win over them.
        parts = [
            part
            for layer in self.stack
            for part in (layer, layer.get("tier_overrides", {}).get(tier, {}))
        ]
        return reduce(merge, parts, {})


def _attribute_name(setting: str) -> str:
    return "data-" + setting.replace("_", "-")


def _is_meant_for_us(attribute: str) -> bool:
    name = attribute.removeprefix("data-").replace("-", "_")
    if name in (settings := [setting.name for setting in fields(Config)]):
        return True
    from difflib import get_close_matches  # only other attributes pay for this import

    return bool(get_close_matches(name, settings, cutoff=LIKENESS_OF_A_TYPO))
