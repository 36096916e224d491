"""The device, the config and the evidence as they stand now, and the ranking that follows."""

import sys
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from tierwise.core.baselines import baseline_timings
from tierwise.core.heat import Heat
from tierwise.core.ledger import Ledger
from tierwise.core.plan import Plan, all_plans
from tierwise.core.recall import DAY_MS, PAUSE_AFTER_CRASHES_MS, Recall
from tierwise.core.search import no_plan
from tierwise.core.selection import Candidate, assess, is_last_resort, rank
from tierwise.errors import TierwiseError
from tierwise.formats.baseline import Baseline
from tierwise.formats.config import Config, Layers
from tierwise.formats.descriptor import Descriptor
from tierwise.formats.release import Release
from tierwise.formats.schema import nearest, to_data


class Situation:
    device: Descriptor
    config: Config

    def __init__(self, release: Release, layers: Layers, probed: Descriptor) -> None:
        self.release = release
        self.ledger = Ledger()
        self.heat = Heat()
        self.hidden = False
        self.baseline_notice: str | None = None
        self._probed = probed
        self.configure(layers, now_ms=0)
        self.recall(None, (), epoch_ms=0)

    def configure(self, layers: Layers, now_ms: float) -> None:
        base = layers.resolve()
        by_tier = {row.name: layers.resolve(row.name) for row in base.tiers}
        for config in (base, *by_tier.values()):
            _require_variant(config.variant, self.release)
            for model in self.release.models.values():
                config.require_fit(model)
        self.layers, self._base, self._by_tier = layers, base, by_tier
        self._described = self._probed.overridden(base.descriptor)
        self.refresh(now_ms)

    def refresh(self, now_ms: float) -> None:
        device = self.ledger.degrade(self._described, now_ms)
        if "thermal" not in self._base.descriptor:
            device = replace(device, thermal=self.heat.state(now_ms))
        self.device = self._base.tiered(device)
        self.config = self._by_tier.get(self.device.tier, self._base)

    def ranking(self, now_ms: float, budget_ms: float | None = None) -> list[Candidate]:
        self.refresh(now_ms)
        config = self.config if budget_ms is None else replace(self.config, budget_ms=budget_ms)
        return rank(self.release, self.device, config, self.ledger.evidence(now_ms))

    def candidate(self, plan: Plan, now_ms: float) -> Candidate:
        plans = [] if plan.id in self.ledger.timings else self._plans()
        return assess(plan, plans, self.device, self.config, self.ledger.evidence(now_ms))

    def has_usable_plan(self, now_ms: float) -> bool:
        return self.ranking(now_ms)[0].status != "rejected"

    def require_a_plan(self) -> None:
        if (ranking := self._at_best())[0].status == "rejected":
            raise no_plan(ranking)

    def is_last_resort(self, plan: Plan) -> bool:
        return is_last_resort(plan, self.device, self.config)

    def recall(self, stored: object, unfinished: Iterable[str], epoch_ms: float) -> None:
        """Takes in what earlier visits stored, and the loads that they never finished."""
        oldest_ms = epoch_ms - self.config.remember_days * DAY_MS
        restored = Recall.restore(stored, self._described, oldest_ms)
        self._recall = restored.with_crashes(unfinished, epoch_ms)
        self.ledger.tuning = self._recall.tuning
        plans = self._plans()
        self._recall.brief(self.ledger, plans)
        bans = self._recall.crash_bans(plans, oldest_ms)
        if bans and all(c.plan.id in bans or c.status == "rejected" for c in self._at_best()):
            bans = self._recall.crash_bans(plans, epoch_ms - PAUSE_AFTER_CRASHES_MS)
        for plan_id, reason in bans.items():
            self.ledger.rule_out(plan_id, reason)

    def use_baseline(self, baseline: Baseline) -> None:
        """What this device has measured for itself comes first."""
        timings, self.baseline_notice = baseline_timings(baseline, self._described, self._plans())
        self.ledger.timings = timings | self.ledger.timings

    def findings(self, epoch_ms: float) -> dict[str, Any]:
        expires_ms = epoch_ms + self.config.remember_days * DAY_MS
        memory = to_data(self._recall.with_findings(self.ledger, epoch_ms))
        return {"format": 1, "expires_ms": expires_ms, "memory": memory}

    def _at_best(self) -> list[Candidate]:
        """The ranking once every passing failure is over."""
        evidence = self.ledger.evidence(now_ms=sys.float_info.max)
        return rank(self.release, self._described, self.config, evidence)

    def _plans(self) -> list[Plan]:
        return all_plans(self.release, self.device, self.config, self.ledger.tuning)


def _require_variant(pinned: str | None, release: Release) -> None:
    ids = [variant.id for variant in release.variants]
    if pinned is not None and pinned not in ids:
        raise TierwiseError(
            "bad_config",
            f'The release has no variant "{pinned}". Did you mean "{nearest(pinned, ids)}"? '
            f"It has {', '.join(ids)}.",
        )
