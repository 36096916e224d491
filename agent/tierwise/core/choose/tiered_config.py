"""The config of each tier, checked against the release."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from tierwise.errors import TierwiseError
from tierwise.formats.config import Config, Layers
from tierwise.formats.release import Release
from tierwise.formats.renames import current_names
from tierwise.formats.schema import nearest
from tierwise.formats.stages import FIRST_STAGE
from tierwise.vision.pipeline.pipeline import Wiring


class TieredConfig(NamedTuple):
    layers: Layers
    base: Config
    by_tier: Mapping[str, Config]

    @classmethod
    def of(cls, layers: Layers, release: Release) -> "TieredConfig":
        base = _with_known_variant(layers.resolve(), release)
        by_tier = {r.name: _with_known_variant(layers.resolve(r.name), release) for r in base.tiers}
        wiring = Wiring(release.stages)
        # A stage's models share their task and labels, so any of them can stand for the rest.
        parts = release.variants[0].stages if release.stages else ()
        sets = [{part.stage: release.models[part.model] for part in parts}] if parts else []
        sets = sets or [{FIRST_STAGE: model} for model in release.models.values()]
        for config in (base, *by_tier.values()):
            for models in sets:
                wiring.require_fit(config, models, release.anatomy)
        return cls(layers, base, by_tier)


def _with_known_variant(config: Config, release: Release) -> Config:
    if config.variant is None:
        return config
    ids = {variant.id for variant in release.variants}
    variant = next((name for name in current_names(config.variant) if name in ids), config.variant)
    require_variant(variant, release)
    return replace(config, variant=variant)


def require_variant(pinned: str | None, release: Release) -> None:
    ids = [variant.id for variant in release.variants]
    if pinned is not None and pinned not in ids:
        raise TierwiseError(
            "bad_config",
            f'The release has no variant "{pinned}". Did you mean "{nearest(pinned, ids)}"? '
            f"It has {', '.join(ids)}.",
        )
