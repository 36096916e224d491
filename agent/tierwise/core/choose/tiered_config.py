"""The config of each tier, checked against the release."""

from collections.abc import Mapping
from typing import NamedTuple

from tierwise.errors import TierwiseError
from tierwise.formats.config import Config, Layers
from tierwise.formats.release import Release
from tierwise.formats.schema import nearest
from tierwise.vision.decide.rules import require_fit


class TieredConfig(NamedTuple):
    layers: Layers
    base: Config
    by_tier: Mapping[str, Config]

    @classmethod
    def of(cls, layers: Layers, release: Release) -> "TieredConfig":
        base = layers.resolve()
        by_tier = {row.name: layers.resolve(row.name) for row in base.tiers}
        for config in (base, *by_tier.values()):
            _require_variant(config.variant, release)
            for model in release.models.values():
                require_fit(config, model)
        return cls(layers, base, by_tier)


def _require_variant(pinned: str | None, release: Release) -> None:
    ids = [variant.id for variant in release.variants]
    if pinned is not None and pinned not in ids:
        raise TierwiseError(
            "bad_config",
            f'The release has no variant "{pinned}". Did you mean "{nearest(pinned, ids)}"? '
            f"It has {', '.join(ids)}.",
        )
