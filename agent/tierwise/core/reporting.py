"""What the agent tells the app about itself: its status, its plan changes and its reasons."""

from typing import Any

from tierwise.core.loop import Loop
from tierwise.core.platform import Platform
from tierwise.core.selection import Candidate
from tierwise.core.situation import Situation
from tierwise.core.supervisor import Change, Supervisor
from tierwise.formats.baseline import DeviceClass
from tierwise.formats.config import Config
from tierwise.formats.schema import camel_case, respell, to_data

REMEMBER_EVERY_MS = 10_000


def platform_settings(config: Config) -> dict[str, Any]:
    """The settings that the platform acts on itself."""
    return {
        "pollS": config.config_poll_s,
        "budgetMs": config.budget_ms,
        "collector": config.collector,
        "cohort": config.cohort,
        "deviceId": config.device_id,
        "sample": config.telemetry_sample,
        "consent": config.telemetry_consent,
        "intervalS": config.telemetry_interval_s,
    }


class Reporter:
    def __init__(
        self, situation: Situation, platform: Platform, supervisor: Supervisor, loop: Loop
    ) -> None:
        self._situation, self._platform = situation, platform
        self._supervisor, self._loop = supervisor, loop
        self._told: object = None
        self._told_config: object = None
        self._remembered_at_ms: float | None = None
        self.plan: dict[str, Any] | None = None

    def status(self, change: Change | None = None) -> None:
        """Tells the app, if there is anything new."""
        situation, live, previous = self._situation, self._supervisor.live, self.plan
        if live:
            candidate = situation.candidate(live.plan, self._platform.now_ms())
            is_over = candidate.expected_ms > situation.config.budget_ms
            self.plan = {
                "variant": live.plan.variant.id,
                "backend": live.plan.backend,
                "threads": live.plan.threads,
                "tier": situation.device.tier,
                "overBudget": is_over,
            }
        self._tell_settings()
        news = (self._state(), self.plan, situation.device)
        if news != self._told:
            self._told = news
            device = to_data(situation.device, camel_case)
            status = {"state": self._state(), "plan": self.plan, "capabilities": device}
            self._platform.emit("status", status)
        if change:
            self._platform.emit(
                "plan", {**(self.plan or {}), "previous": previous, **to_data(change)}
            )
            self.remember(is_urgent=True)

    def remember(self, is_urgent: bool = False) -> None:
        now_ms, last_ms = self._platform.now_ms(), self._remembered_at_ms
        if is_urgent or last_ms is None or now_ms - last_ms >= REMEMBER_EVERY_MS:
            self._remembered_at_ms = now_ms
            findings, live = (
                self._situation.findings(self._platform.epoch_ms()),
                self._supervisor.live,
            )
            self._platform.remember(findings, live.plan if live else None)

    def explanation(self) -> dict[str, Any]:
        ranking = self._situation.ranking(self._platform.now_ms())
        return {
            "descriptor": to_data(self._situation.device, camel_case),
            "config": respell(Config, to_data(self._situation.config), camel_case),
            "plan": self.plan,
            "baseline": self._situation.baseline_notice,
            "candidates": [self._row(candidate) for candidate in ranking],
        }

    def _tell_settings(self) -> None:
        """With the device as telemetry has it."""
        config, device = self._situation.config, self._situation.device
        if config is self._told_config:
            return
        self._told_config = config
        coarse = to_data(DeviceClass.of(device))
        del coarse["browser"]
        facts = {"tier": device.tier, "browser": device.browser, "device": coarse}
        self._platform.emit("settings", platform_settings(config) | facts)

    def _state(self) -> str:
        if self._supervisor.live is None:
            return "failed" if self._supervisor.failure else "recovering"
        return "paused" if self._loop.is_paused else "serving"

    def _row(self, candidate: Candidate) -> dict[str, Any]:
        plan, live = candidate.plan, self._supervisor.live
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
            "serving": live is not None and live.plan == plan,
            "reason": candidate.reason,
        }
