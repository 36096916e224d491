"""Who has the processor: one call, or one plan that is being timed."""

from tierwise.core.plans.actions import Admit, Time
from tierwise.core.plans.life import Lives, Phase


class Turns:
    def __init__(self) -> None:
        self.current: Admit | Time | None = None
        # By call, in order of arrival: how many plans it has failed on.
        self.tries: dict[int, int] = {}

    @property
    def running_call(self) -> int | None:
        return self.current.call if isinstance(self.current, Admit) else None

    @property
    def waiting_calls(self) -> list[int]:
        return [call for call in self.tries if call != self.running_call]

    def give(self, lives: Lives, doubted_call: int | None) -> Admit | Time | None:
        """A timing comes first. The doubted call waits for the plan that is to stand by."""
        if self.current:
            return None
        if timing := lives.find(Phase.TIMING):
            self.current = Time(timing)
            return self.current
        for call in self.tries:
            if life := lives.find(Phase.STANDING_BY if call == doubted_call else Phase.SERVING):
                self.current = Admit(call, life)
                break
        return self.current

    def end_timing(self) -> None:
        if isinstance(self.current, Time):
            self.current = None

    def end_run(self, call: int) -> int | None:
        """Returns the id of the life that the call was running on, if it was running."""
        if self.current is None or self.running_call != call:
            return None
        life, self.current = self.current.life, None
        return life.id
