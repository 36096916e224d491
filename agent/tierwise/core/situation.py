"""The device, the config and the evidence as they stand now, and the ranking that follows."""

from typing import Any

from tierwise.core.config import Config, Layers
from tierwise.core.descriptor import Descriptor
from tierwise.core.ledger import Ledger
from tierwise.core.release import Release
from tierwise.core.selection import Candidate, rank
from tierwise.errors import TierwiseError
from tierwise.schema import nearest


class Situation:
    device: Descriptor
    config: Config

    def __init__(self, release: Release, layers: Layers, probed: Descriptor) -> None:
        self.release = release
        self.ledger = Ledger()
        self._probed = probed
        self.configure(layers, now_ms=0)

    def configure(self, layers: Layers, now_ms: float) -> None:
        base = layers.resolve()
        by_tier = {row.name: layers.resolve(row.name) for row in base.tiers}
        for config in (base, *by_tier.values()):
            _require_variant(config.variant, self.release)
        self.layers, self._base, self._by_tier = layers, base, by_tier
        self._described = self._probed.overridden(base.descriptor)
        self.refresh(now_ms)

    def refresh(self, now_ms: float) -> None:
        self.device = self._base.tiered(self.ledger.degrade(self._described, now_ms))
        self.config = self._by_tier.get(self.device.tier, self._base)

    def ranking(self, now_ms: float) -> list[Candidate]:
        self.refresh(now_ms)
        return rank(self.release, self.device, self.config, self.ledger.evidence(now_ms))


def describe(candidate: Candidate, serving: bool) -> dict[str, Any]:
    """A row of `explain()`."""
    plan = candidate.plan
    return {
        "id": plan.id,
        "variant": plan.variant.id,
        "backend": plan.backend,
        "threads": plan.threads,
        "runtime": plan.runtime.name,
        "quality": candidate.quality,
        "expectedMs": round(candidate.expected_ms, 1),
        "source": candidate.source,
        "memoryMb": round(candidate.memory_mb),
        "downloadBytes": sum(file.size for file in plan.files),
        "status": candidate.status,
        "serving": serving,
        "reason": candidate.reason,
    }


def _require_variant(pinned: str | None, release: Release) -> None:
    ids = [variant.id for variant in release.variants]
    if pinned is not None and pinned not in ids:
        raise TierwiseError(
            "bad_config",
            f'The release has no variant "{pinned}". Did you mean "{nearest(pinned, ids)}"? '
            f"It has {', '.join(ids)}.",
        )
