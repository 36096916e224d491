"""The lifecycle alone, under any order of the events that a driver could send."""

from collections import Counter
from dataclasses import replace

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from tests.support.typical import RELEASE, WITH_GPU
from tierwise import TierwiseError
from tierwise.core.choose import facts
from tierwise.core.choose.estimates import memory_mb
from tierwise.core.choose.knowledge import Knowledge
from tierwise.core.govern.decisions import Change, Reselect, StepUp
from tierwise.core.plans import actions, events
from tierwise.core.plans.life import Phase
from tierwise.core.plans.lifecycle import Lifecycle
from tierwise.formats.config import Layers

SHORT = replace(RELEASE, variants=tuple(v for v in RELEASE.variants if v.width in (224, 96)))
BASE = Layers().add({"tier_overrides": {"low": {"budget_ms": 40}}}, "test")
CHANGES = [{}, {"budget_ms": 20}, {"variant": "fp32-96"}, {"backends": ["wasm"]}]
CODES = st.sampled_from(["wrong_answer", "runtime_error", "gpu_lost", "load_timeout"])
RUN_MS = st.sampled_from([5, 60, 900])


def lifecycle_on(headroom_mb=2000):
    device = replace(WITH_GPU, memory_headroom_mb=headroom_mb)
    return Lifecycle(Knowledge.at_first(SHORT, BASE, device))


class Driver(RuleBasedStateMachine):
    """It keeps its own books, from the actions alone."""

    @initialize(headroom_mb=st.sampled_from([320, 2000]), starts_well=st.booleans())
    def start(self, headroom_mb, starts_well):
        self.lifecycle, self.headroom_mb, self.now_ms = lifecycle_on(headroom_mb), headroom_mb, 0
        self.open, self.opened, self.released = {}, Counter(), Counter()
        self.job = self.running = self.pause_ms = None
        self.waiting, self.calls, self.checked = set(), 0, set()
        self.tell(events.Start())
        while starts_well and self.job:
            self.job_succeeds(5, False)

    def tell(self, *news):
        for action in self.lifecycle.handle(facts.TimePassed(self.now_ms), *news):
            self.perform(action)

    def perform(self, action):
        match action:
            case actions.Load(life) | actions.Verify(life) | actions.Time(life):
                assert self.job is None, "two launches at once"
                assert not (isinstance(action, actions.Time) and self.running)
                self.job = action
                if isinstance(action, actions.Load) and life.opens_its_session:
                    self.open[life.session] = life.plan
                    self.opened[life.session] += 1
                assert life.session in self.open
            case actions.Cancel():
                self.job = None
            case actions.Release(session):
                is_in_use = self.running and self.running.life.session == session
                assert not is_in_use or self.lifecycle.ended_by
                assert not (self.job and self.job.life.session == session)
                del self.open[session]
                self.released[session] += 1
            case actions.Admit(call, life):
                assert self.running is None and not isinstance(self.job, actions.Time)
                assert life.session in self.open and life.id in self.checked
                self.waiting.remove(call)
                self.running = action
            case actions.Refuse(call, _):
                self.waiting.remove(call)
            case actions.WakeAfter(pause_ms):
                self.pause_ms = pause_ms

    @precondition(lambda self: self.job)
    @rule(run_ms=RUN_MS, is_far_too_slow=st.booleans())
    def job_succeeds(self, run_ms, is_far_too_slow):
        job, self.job = self.job, None
        if isinstance(job, actions.Load):
            self.tell(events.Loaded(job.life.id))
            return
        if isinstance(job, actions.Time) or is_far_too_slow:
            self.checked.add(job.life.id)
        if isinstance(job, actions.Time):
            self.tell(events.Timed(job.life.id, run_ms))
        else:
            self.tell(events.Verified(job.life.id, run_ms, is_far_too_slow))

    @precondition(lambda self: self.job)
    @rule(run_ms=RUN_MS)
    def launch_succeeds(self, run_ms):
        life = self.job.life.id
        while self.job and self.job.life.id == life:
            self.job_succeeds(run_ms, False)

    @precondition(lambda self: self.job)
    @rule(code=CODES)
    def job_fails(self, code):
        job, self.job = self.job, None
        self.tell(events.LaunchFailed(job.life.id, TierwiseError(code, code)))

    @precondition(lambda self: self.open)
    @rule(data=st.data(), code=CODES)
    def session_dies(self, data, code):
        session = data.draw(st.sampled_from(sorted(self.open)))
        self.tell(events.SessionDied(session, TierwiseError(code, code)))

    @rule()
    def call_arrives(self):
        self.calls += 1
        self.waiting.add(self.calls)
        self.tell(events.CallArrived(self.calls))

    @precondition(lambda self: self.running)
    @rule(has_result=st.booleans())
    def call_ends(self, has_result):
        running, self.running = self.running, None
        self.tell(events.CallEnded(running.call, has_result))

    @precondition(lambda self: self.running)
    @rule(is_sound=st.booleans())
    def run_fails(self, is_sound):
        running, self.running = self.running, None
        self.waiting.add(running.call)
        self.tell(events.RunFailed(running.call, TierwiseError("non_finite", "NaN"), is_sound))

    @precondition(lambda self: self.waiting)
    @rule()
    def caller_gives_up(self):
        self.waiting.remove(call := min(self.waiting))
        self.tell(events.CallEnded(call, has_result=False))

    @rule(
        event=st.sampled_from(
            [
                *(facts.Configured(BASE.add(change, "test")) for change in CHANGES),
                *map(facts.PressureReported, ("nominal", "critical")),
                Reselect(Change("overrun", ""), 0.75),
                events.RetryDue(),
            ]
        ),
        seconds=st.sampled_from([0, 100]),
    )
    def something_changes(self, event, seconds):
        self.now_ms += 1000 * seconds
        self.tell(event)

    @precondition(lambda self: self.lifecycle.serving)
    @rule(data=st.data(), limit_ms=st.sampled_from([1, 1000]))
    def governor_tries_a_plan(self, data, limit_ms):
        if usable := self.lifecycle.knowledge.usable():
            self.tell(StepUp(data.draw(st.sampled_from(usable)), limit_ms))

    @invariant()
    def one_plan_serves_or_one_is_on_its_way(self):
        lifecycle = self.lifecycle
        serving = [x for x in lifecycle.lives.by_id.values() if x.phase is Phase.SERVING]
        assert len(serving) <= 1
        assert all(life.id in self.checked and life.session in self.open for life in serving)
        assert serving or self.job or self.running or lifecycle.failure or lifecycle.ended_by

    @invariant()
    def no_call_waits_for_nothing(self):
        assert not self.waiting or self.job or self.running

    @invariant()
    def memory_is_not_overdrawn(self):
        assert len(self.open) <= 2
        if self.headroom_mb < 2000:
            assert sum(map(memory_mb, self.open.values())) <= 1.1 * self.headroom_mb

    @invariant()
    def at_rest_only_the_serving_plan_holds_a_session(self):
        if not (self.job or self.running):
            serving = self.lifecycle.serving
            assert list(self.open) == ([serving.session] if serving else [])

    def teardown(self):
        """Once all goes well, every call is answered. Stopping then releases each session once."""
        for _ in range(200):
            if self.job:
                self.job_succeeds(5, False)
            elif self.running:
                self.call_ends(True)
        assert not (self.waiting or self.job or self.running)
        self.call_arrives()
        self.call_arrives()
        self.tell(events.Stop())
        assert not self.waiting
        assert self.released == self.opened and set(self.opened.values()) == {1}


TestLifecycle = Driver.TestCase
TestLifecycle.settings = settings(max_examples=60, stateful_step_count=40)


def test_a_plan_loads_verifies_is_timed_and_only_then_serves():
    lifecycle, phases = lifecycle_on(), []
    steps = (events.Start(), events.Loaded(1), events.Verified(1, 9), events.Timed(1, 5))
    for event in steps:
        [action] = lifecycle.handle(event)
        phases.append((lifecycle.lives.by_id[1].phase, type(action)))
    assert phases == [
        (Phase.LOADING, actions.Load),
        (Phase.VERIFYING, actions.Verify),
        (Phase.TIMING, actions.Time),
        (Phase.SERVING, actions.Promoted),
    ]


def test_a_plan_that_makes_room_retires_only_once_its_frame_has_ended():
    lifecycle = lifecycle_on(headroom_mb=320)
    for event in (events.Start(), events.Loaded(1), events.Verified(1, 9), events.Timed(1, 5)):
        lifecycle.handle(event)
    lifecycle.handle(events.CallArrived(1))
    assert lifecycle.handle(facts.Configured(BASE.add({"backends": ["wasm"]}, "test"))) == []
    assert lifecycle.lives.by_id[1].phase is Phase.RETIRING
    freed = lifecycle.handle(events.CallEnded(1, has_result=True))
    assert list(map(type, freed)) == [actions.Release, actions.Load]


def test_a_call_is_refused_only_after_its_run_on_a_witness_that_died_has_ended():
    lifecycle, error = lifecycle_on(), TierwiseError("non_finite", "NaN")
    for event in (
        *(events.Start(), events.Loaded(1), events.Verified(1, 9), events.Timed(1, 5)),
        *(events.CallArrived(1), events.RunFailed(1, error, is_sound=True)),
        *(events.Loaded(2), events.Verified(2, 9), events.Timed(2, 5)),
    ):
        lifecycle.handle(event)
    assert list(map(type, lifecycle.handle(events.SessionDied(2, error)))) == [actions.Barred]
    ending = lifecycle.handle(events.RunFailed(1, error))
    assert list(map(type, ending)) == [actions.Release, actions.Refuse]
    assert lifecycle.serving.id == 1
