"""Times the serving plan with other options, once for each device, and keeps the fastest."""

from dataclasses import replace

from tierwise.core.plan import Plan
from tierwise.core.situation import Situation
from tierwise.core.supervisor import Change, Supervisor
from tierwise.formats.descriptor import CPU_BACKENDS, known

# A start has better uses for the processor, and a short visit would not gain.
SERVE_FIRST_MS = 20_000
MOST_THREADS = 8
# A rival gets a few runs only, so it has to win by more than their noise.
WINNING_SHARE = 0.85


class Tuner:
    def __init__(self, situation: Situation, supervisor: Supervisor) -> None:
        self._situation, self._supervisor = situation, supervisor
        self._tried: set[str] = set()
        self._since_ms: float | None = None

    def review(self, plan: Plan, now_ms: float) -> None:
        if self._since_ms is None:
            self._since_ms = now_ms
        if now_ms - self._since_ms < SERVE_FIRST_MS or not (rivals := self._rivals(plan)):
            return
        self._tried.add(plan.id)
        rival = next((rival for rival in rivals if rival.id not in self._tried), None)
        if rival is None:
            ledger = self._situation.ledger
            if all(r.id in ledger.timings or r.id in ledger.failures for r in rivals):
                self._adopt(plan)  # otherwise a race was cut short, and the next visit has another
        elif self._supervisor.has_room_for(rival, plan):
            self._tried.add(rival.id)
            self._race(rival, plan, now_ms)

    def _rivals(self, plan: Plan) -> list[Plan]:
        config, device = self._situation.config, self._situation.device
        tuning = self._situation.ledger.tuning
        if plan.backend == "webgpu" and config.graph_capture is None:
            is_settled = plan.variant.id in tuning.graph_capture
            return [] if is_settled else [replace(plan, graph_capture=True)]
        if not device.has_threads(plan.backend) or config.threads or tuning.threads:
            return []
        more = min(2 * plan.threads, known(device.cores, 1), MOST_THREADS)
        return [replace(plan, threads=count) for count in (more, plan.threads // 2) if count]

    def _race(self, rival: Plan, plan: Plan, now_ms: float) -> None:
        timings = self._situation.ledger.timings

        def accepts(came_up: bool) -> bool:
            wins = came_up and rival.id in timings
            if wins := wins and timings[rival.id].run_ms < WINNING_SHARE * timings[plan.id].run_ms:
                self._adopt(rival)
            return wins

        change = Change("tuning", f"{rival.id} is faster than {plan.id}")
        self._supervisor.try_out(self._situation.candidate(rival, now_ms), accepts, change)

    def _adopt(self, plan: Plan) -> None:
        ledger = self._situation.ledger
        if plan.backend in CPU_BACKENDS:
            ledger.tuning = replace(ledger.tuning, threads=plan.threads)
        else:
            captures = {**ledger.tuning.graph_capture, plan.variant.id: plan.graph_capture}
            ledger.tuning = replace(ledger.tuning, graph_capture=captures)
