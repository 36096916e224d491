"""Keeps one verified plan serving: starts it, changes it, and replaces it when it dies.

It does no I/O. Events go in and actions come out, so any visit can be replayed from a list.
"""

from typing import NamedTuple, assert_never

from tierwise.core.choose import facts
from tierwise.core.choose.knowledge import Knowledge
from tierwise.core.choose.ranking import Candidate
from tierwise.core.govern.decisions import Change, FirstChoice, Race, Reselect, StepUp, Trial
from tierwise.core.plans import actions, events
from tierwise.core.plans.life import ENDING, LAUNCHING, Life, Lives, Phase
from tierwise.core.plans.search import Search, second_opinion
from tierwise.core.plans.turns import Turns
from tierwise.errors import TierwiseError

FIRST_RETRY_MS, LONGEST_RETRY_MS = 1_000, 30_000
# If one frame makes this many plans fail, the frame is more likely at fault than the plans.
MOST_TRIES_OF_A_FRAME = 4


class SecondOpinion(NamedTuple):
    """The serving plan failed on one call's frame, but otherwise works. Another plan, the
    "witness", is given the same frame, to find out whether the plan or the frame is at fault."""

    candidate: Candidate
    call: int
    error: TierwiseError
    interrupted: Search | None


class Pause(NamedTuple):
    """No plan can serve for now. `search` is what to try when the pause ends."""

    search: Search


Goal = Search | Trial | SecondOpinion | Pause


class Lifecycle:
    def __init__(self, knowledge: Knowledge) -> None:
        self.knowledge = knowledge
        self.lives = Lives()
        self.goal: Goal | None = None
        self.goals_set = 0
        # `failure` says why no plan can serve for now, and `ended_by` says why none ever will.
        self.failure: TierwiseError | None = None
        self.ended_by: TierwiseError | None = None
        self._has_started = self._has_served = False
        # The config that the serving plan was last found to suit.
        self._chosen_under = knowledge.config
        # The ids of the plans that were launched for the present goal.
        self._came_up: list[str] = []
        self._failed: set[str] = set()
        self._turns = Turns()
        self._actions: list[actions.Action] = []

    @property
    def serving(self) -> Life | None:
        return self.lives.find(Phase.SERVING)

    @property
    def is_held_up(self) -> bool:
        """Whether a call would have to wait for the processor."""
        return self._turns.current is not None

    @property
    def is_stepping_down(self) -> bool:
        return isinstance(self.goal, Search) and self.goal.change.reason == "overrun"

    def handle(self, *news: events.Event) -> list[actions.Action]:
        self._actions = []
        for event in news:
            self._take(event)
        while self._bury() or self._pursue_goal():
            pass
        self._give_turn()
        return self._actions

    def pass_through(self, call: int, has_ended: bool = False) -> Life | None:
        """Does what `handle` would for a call's arrival or end, if one plan serves and nothing else
        goes on. That is so for most frames. Otherwise it does nothing, and returns None."""
        turns, lives = self._turns, self.lives.by_id
        if self.goal is not None or len(lives) != 1 or [*turns.tries] != [call] * has_ended:
            return None
        [life] = lives.values()
        if life.phase is not Phase.SERVING:
            return None
        turns.tries = {} if has_ended else {call: 0}
        turns.current = None if has_ended else actions.Admit(call, life)
        return life

    # What each event changes.

    def _take(self, event: events.Event) -> None:
        match event:
            case events.CallArrived(call):
                self._turns.tries[call] = 0
            case events.CallEnded(call, has_result):
                self._call_ended(call, has_result)
            case events.RunFailed(call, error, is_sound):
                self._run_failed(call, error, is_sound)
            case events.Loaded() | events.Verified() | events.Timed() | events.LaunchFailed():
                life = self.lives.by_id.get(event.life)
                if life and life.phase in LAUNCHING:  # otherwise it was given up meanwhile
                    self._launch_went_on(life, event)
            case events.SessionDied(session, error):
                self._session_died(session, error)
            case events.Start(opening):
                self._has_started = True
                self._aim(Search(Change("start", "the agent started"), opening=opening))
            case events.Stop():
                self._end(TierwiseError("stopped", "The agent was stopped."))
            case events.RetryDue():
                if isinstance(self.goal, Pause):
                    self._learn(facts.Pardoned())
                    self._aim(self.goal.search)
            case Reselect(change, share_of_budget):
                self._reselect(change, share_of_budget)
            case StepUp() | FirstChoice() | Race():
                if self.goal is None and self.serving:
                    self._aim(event)
            case facts.Configured():
                before = self.knowledge.config
                self._learn(event)
                if (config := self.knowledge.config).selects_differently_from(before):
                    detail = "the config changed"
                    if config.budget_ms != before.budget_ms:
                        detail = f"the budget is now {config.budget_ms:g} ms"
                    self._reselect(Change("config", detail))
            case _:
                self._learn(event)

    def _launch_went_on(self, life: Life, event: events.LaunchNews) -> None:
        match event:
            case events.Loaded():
                self._learn(facts.FilesCached(life.plan.files))
                if life.is_proven:
                    self._stand_by(life, life.candidate.cool_ms)
                elif life.opens_its_session:
                    self._actions.append(actions.Verify(self.lives.move(life, Phase.VERIFYING)))
                else:  # its session is warm, so every run's time counts
                    self.lives.move(life, Phase.TIMING)
            case events.Verified(_, run_ms, is_far_too_slow):
                if is_far_too_slow:
                    self._stand_by(life, run_ms)
                else:
                    self.lives.move(life, Phase.TIMING, run_ms)
            case events.Timed(_, run_ms):
                self._turns.end_timing()
                self._stand_by(life, run_ms)
            case events.LaunchFailed(_, error):
                self._fail(life, error)
            case _:
                assert_never(event)

    def _stand_by(self, life: Life, run_ms: float) -> None:
        # A hidden tab gets less of the processor.
        is_fair = not (life.is_proven or life.began_hidden or self.knowledge.hidden)
        self._learn(
            facts.PlanCameUp(life.plan, run_ms if is_fair else None, life.candidate.cool_ms)
        )
        self._came_up.append(life.plan.id)
        self.lives.move(life, Phase.STANDING_BY, run_ms)

    def _session_died(self, session: int, error: TierwiseError) -> None:
        # Fail the session's oldest plan, which is the serving plan if that uses this session. Its
        # failure ends the other plans of the session.
        for life in self.lives.by_id.values():
            if life.session == session and life.phase not in ENDING:
                self._fail(life, error)
                return

    def _run_failed(self, call: int, error: TierwiseError, is_sound: bool) -> None:
        life = self._end_run(call)
        self._turns.tries[call] += 1
        is_asking = isinstance(self.goal, SecondOpinion)
        if life and life.phase not in ENDING:
            if not is_sound:
                self._fail(life, error)
            elif life.phase is Phase.STANDING_BY:
                self._learn(facts.FrameBlamed())
                self._refuse(call, _frame_error(error))
            elif not is_asking and (witness := second_opinion(self.knowledge, life.plan)):
                search = self.goal if isinstance(self.goal, Search) else None
                self._aim(SecondOpinion(witness, call, error, interrupted=search))
            else:
                self._refuse(call, _frame_error(error))
        if self._turns.tries.get(call) == MOST_TRIES_OF_A_FRAME:
            self._refuse(call, error)

    def _call_ended(self, call: int, has_result: bool) -> None:
        life, goal, serving = self._end_run(call), self.goal, self.serving
        self._turns.tries.pop(call, None)
        was_witness = life is not None and life.phase is Phase.STANDING_BY
        if has_result and was_witness and life and serving and isinstance(goal, SecondOpinion):
            change = Change("failure", f"{serving.plan.id}: {goal.error}")
            self._bar(serving, goal.error)
            self._promote(life, change)
            self._reselect(change)  # the witness was not chosen for its speed

    # How the goal is reached.

    def _pursue_goal(self) -> bool:
        """Takes one step, if one can be taken now."""
        serving, config = self.serving, self.knowledge.config
        if serving and config is not self._chosen_under and not isinstance(self.goal, Search):
            # Heat, a failure or the end of a ban has changed the tier.
            if config.selects_differently_from(self._chosen_under):
                self._reselect(Change("config", f"the tier is now {self.knowledge.device.tier}"))
                return True
            self._chosen_under = config
        if self.goal is None or isinstance(self.goal, Pause) or self.lives.find(*LAUNCHING):
            return False
        standby = self.lives.find(Phase.STANDING_BY)
        if isinstance(self.goal, Search):
            return self._go_on_searching(self.goal, serving, standby)
        if isinstance(self.goal, SecondOpinion):
            return self._go_on_asking(self.goal, standby)
        return self._go_on_trying(self.goal, standby)

    def _go_on_searching(self, search: Search, serving: Life | None, standby: Life | None) -> bool:
        step = search.next_step(self.knowledge, serving, standby, self._came_up, self._failed)
        if isinstance(step, Candidate):
            return self._launch(step)
        if isinstance(step, TierwiseError):
            self._found_nothing(search, step)
            return True
        if step is not serving and not self._promote(step, search.change):
            return False
        self._chosen_under = self.knowledge.config
        self._aim(None)
        return True

    def _found_nothing(self, search: Search, error: TierwiseError) -> None:
        if not self._has_served:
            self._end(error)
        elif search.misses == 0:
            if serving := self.serving:
                self._retire(serving)
            self._recover(search.change)
        else:
            if self.failure is None:
                self._actions.append(actions.OutOfPlans(error))
            self.failure = error
            self._aim(Pause(search._replace(misses=search.misses + 1)))
            pause_ms = min(FIRST_RETRY_MS * 2 ** min(search.misses - 1, 10), LONGEST_RETRY_MS)
            self._actions.append(actions.WakeAfter(pause_ms))

    def _recover(self, change: Change) -> None:
        if not self.knowledge.usable():
            self._learn(facts.Pardoned())
        self._aim(Search(change, misses=1))

    def _go_on_trying(self, trial: Trial, standby: Life | None) -> bool:
        if not standby and not self._failed:
            return self._launch(trial.candidate)
        if standby and trial.is_won(self.knowledge):
            if not self._promote(standby, trial.change):
                return False
            if isinstance(trial, Race):
                self._learn(facts.OptionsSettled(standby.plan))
        else:
            self._actions.append(actions.TrialLost(trial))
        if self.serving:
            self._aim(None)
        else:  # it had made room for the trial
            self._recover(trial.change)
        return True

    def _go_on_asking(self, opinion: SecondOpinion, standby: Life | None) -> bool:
        if self._turns.running_call == opinion.call:
            return False
        if self._failed and opinion.call in self._turns.tries:  # no witness could be had
            self._refuse(opinion.call, _frame_error(opinion.error))
        if opinion.call in self._turns.tries:
            return not standby and self._launch(opinion.candidate)
        self._aim(opinion.interrupted)
        return True

    def _launch(self, candidate: Candidate) -> bool:
        """Starts loading a plan, after freeing the memory that it needs."""
        plan, serving, standby = candidate.plan, self.serving, self.lives.find(Phase.STANDING_BY)
        if standby and not standby.plan.shares_session_with(plan):
            self._retire(standby)
            return True
        if serving and not self.knowledge.has_room_for(plan, beside=serving.plan):
            self._retire(serving)
            return True
        if self.lives.find(*ENDING):
            return False
        is_proven = (
            not self._has_served
            and candidate.source == "remembered"
            and plan.traits.is_reproducible
        )
        life = self.lives.begin(candidate, standby or serving, is_proven, self.knowledge.hidden)
        self._actions.append(actions.Load(life))
        if standby:
            self._retire(standby)
        return True

    def _promote(self, life: Life, change: Change) -> bool:
        """Makes this plan the serving plan. Returns False if that must wait for a running frame."""
        if self._turns.current:
            return False
        if serving := self.serving:
            self._retire(serving)
        self.lives.move(life, Phase.SERVING)
        self.failure, self._has_served = None, True
        self._actions.append(actions.Promoted(life.plan, change))
        return True

    # What the steps above share.

    def _learn(self, fact: facts.Fact) -> None:
        self.knowledge = self.knowledge.after(fact)

    def _reselect(self, change: Change, share_of_budget: float = 1) -> None:
        if self._has_started and not self.ended_by:
            self.failure = None  # calls wait for this search, which may well succeed
            self._aim(Search(change, share_of_budget))

    def _aim(self, goal: Goal | None) -> None:
        """Sets a new goal, and gives up whatever was launched for the last goal."""
        while life := self.lives.find(*LAUNCHING, Phase.STANDING_BY):
            self._retire(life)
        self.goal, self._came_up, self._failed = goal, [], set()
        self.goals_set += 1

    def _retire(self, life: Life, phase: Phase = Phase.RETIRING) -> None:
        if life.phase in LAUNCHING:
            self._actions.append(actions.Cancel())
            self._turns.end_timing()
        self.lives.move(life, phase)

    def _bar(self, life: Life, error: TierwiseError) -> None:
        self._retire(life, Phase.FAILED)
        self._learn(facts.PlanFailed(life.plan, error))
        self._actions.append(actions.Barred(life.plan, error))

    def _fail(self, life: Life, error: TierwiseError) -> None:
        self._bar(life, error)
        self._failed.add(life.plan.id)
        if life.phase is Phase.SERVING:
            self._reselect(Change("failure", f"{life.plan.id}: {error}"))

    def _end(self, cause: TierwiseError) -> None:
        self._aim(None)
        if serving := self.serving:
            self._retire(serving)
        self.ended_by = self.ended_by or cause

    def _bury(self) -> bool:
        if not self.lives.find(*ENDING):
            return False
        turn = self._turns.current
        in_use = turn.life.id if turn and not self.ended_by else None
        released = self.lives.bury(in_use)
        self._actions += map(actions.Release, sorted(released))
        return bool(released)

    def _give_turn(self) -> None:
        if cause := self.ended_by or self.failure:
            for call in self._turns.waiting_calls:
                self._refuse(call, TierwiseError(cause.code, str(cause)))
        doubted_call = self.goal.call if isinstance(self.goal, SecondOpinion) else None
        if turn := self._turns.give(self.lives, doubted_call):
            self._actions.append(turn)

    def _end_run(self, call: int) -> Life | None:
        life_id = self._turns.end_run(call)
        return None if life_id is None else self.lives.by_id.get(life_id)

    def _refuse(self, call: int, error: TierwiseError) -> None:
        del self._turns.tries[call]
        self._actions.append(actions.Refuse(call, error))


def _frame_error(error: TierwiseError) -> TierwiseError:
    return TierwiseError(
        error.code,
        f"The model cannot answer this frame, though its plan is sound and serves on: {error}. "
        "Check the frame, or how the model treats such an input.",
    )
