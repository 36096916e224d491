"""The real agent on a simulated device, with a clock that skips ahead."""

import asyncio
import random
import selectors
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np

from tests.support.typical import OFFICE_LAPTOP, RELEASE, SIGNATURES
from tierwise.core.choose.knowledge import Knowledge
from tierwise.core.serve.agent import Agent
from tierwise.formats.config import Layers
from tierwise.vision.decide.hooks import Script


class SkippingSelector(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "the agent is deadlocked"
        self.now += timeout
        return []


def simulate(scenario):
    """Runs a coroutine. It gets a thread of its own, since Playwright holds this one's loop."""

    def new_loop():
        selector = SkippingSelector()
        loop = asyncio.SelectorEventLoop(selector)
        loop.time = lambda: selector.now
        return loop

    def run():
        with asyncio.Runner(loop_factory=new_loop) as runner:
            return runner.run(scenario)

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(run).result()


class Session:
    def __init__(self, world, plan):
        self.world, self.plan, self.die = world, plan, None

    async def run(self, stage, feeds, timeout_ms, wanted):
        assert self in self.world.sessions, "a closed session was run"
        usual_ms = self.world.run_ms(feeds["variant"], self.plan.backend)
        self.world.runs += 1
        await asyncio.sleep(usual_ms * self.world.engine_cost.get(self.plan.engine, 1) / 1000)
        if fault := self.world.run_faults.get(self.plan.backend):
            raise fault
        if feeds["picture"] in self.world.pictures:
            return self.world.pictures[feeds["picture"]](self.plan)
        is_wrong = f"{feeds['variant'].id}@{self.plan.backend}" in self.world.wrong
        return {"scores": np.array(SIGNATURES[feeds["picture"] ^ is_wrong])}

    def on_death(self, listener):
        self.die = listener

    def close(self):
        self.world.sessions.discard(self)


class World:
    """A platform and a camera. `speed` is the time of fp32-224 on each backend."""

    is_live = True
    download_s, take_ms, prepare_ms = 0, 10, 0
    head_start = attempt = None

    def __init__(
        self, device=OFFICE_LAPTOP, speed=None, noise=0.0, seed=0, release=RELEASE, **config
    ):
        self.speed, self.noise, self.random = speed or {"wasm": 220}, noise, random.Random(seed)
        self.slowdown = lambda seconds, backend: 1
        self.engine_cost, self.runs = {}, 0
        self.run_faults, self.load_faults, self.wrong = {}, {}, set()
        self.sessions, self.most_sessions, self.fetched = set(), 0, set()
        self.events, self.frames, self.stored, self.epoch = [], [], None, 1e12
        self.pictures = {}  # by picture, a function from a plan to its outputs
        self.stage = FakeStage
        self._first_knowledge = Knowledge.at_first(release, Layers().add(config, "test"), device)
        self.learn()

    def learn(self, *facts):
        """Before the start."""
        self._first_knowledge = self._first_knowledge.after(*facts)
        self.agent = Agent(self._first_knowledge, self, Script(), lambda *a: self.stage(*a))

    @property
    def knowledge(self):
        return self.agent.knowledge

    def cool_ms(self, variant, backend):
        share = variant.cost.gflops / 3.64 / (2.2 if variant.precision == "int8" else 1)
        return 1 + self.speed[backend] * share

    def run_ms(self, variant, backend):
        jitter = self.random.lognormvariate(0, self.noise)
        return (
            self.cool_ms(variant, backend) * jitter * self.slowdown(self.now_ms() / 1000, backend)
        )

    async def watch(self, seconds):
        watching = asyncio.create_task(self.agent.watch(self))
        await asyncio.sleep(seconds)
        watching.cancel()

    async def infer(self, picture=0):
        return (await self.agent.infer(lambda: self.next(picture))).to_plain()

    def emitted(self, name):
        return [detail for _, kind, detail in self.events if kind == name]

    @property
    def changes(self):
        """(seconds, plan, reason) of each plan after the first."""
        plans = [(at, detail) for at, kind, detail in self.events if kind == "plan"][1:]
        return [(at, f"{d['variant']}@{d['backend']}", d["reason"]) for at, d in plans]

    @property
    def plan(self):
        return "{variant}@{backend}".format(**self.emitted("plan")[-1])

    async def next(self, picture=0):
        await asyncio.sleep(self.take_ms / 1000)
        return SimpleNamespace(
            picture=picture,
            width=1,
            height=1,
            timestamp=self.now_ms(),
            follows_jump=False,
            was_held_up=False,
            close=lambda: None,
            load=self.load,
        )

    async def load(self, for_gpu):
        await asyncio.sleep(self.prepare_ms / 1000)

    def deliver(self, frame, result, goes_on=False):
        self.frames.append((frame.timestamp / 1000, self.now_ms() - frame.timestamp, result))

    def now_ms(self):
        return asyncio.get_running_loop().time() * 1000

    def epoch_ms(self):
        return self.epoch + self.now_ms()

    def emit(self, name, detail):
        self.events.append((self.now_ms() / 1000, name, detail))

    def remember(self, findings, serving):
        self.stored = findings["memory"]

    def has_head_start(self, plan):
        return (plan.variant.file.uri, plan.backend) == self.head_start

    def has(self, file):
        return file.uri in self.fetched

    async def prefetch(self, file):
        await asyncio.sleep(self.download_s)
        self.fetched.add(file.uri)

    async def read(self, file):
        return bytes([0, 0, 0, 1, 1, 1])

    async def mark_attempt(self, plan):
        self.attempt = plan.id

    def clear_attempt(self):
        self.attempt = None

    async def open(self, plan, timeout_ms):
        await asyncio.sleep(0.7)
        if fault := self.load_faults.get(plan.engine):
            raise fault
        self.fetched.update(file.uri for file in plan.files)
        session = Session(self, plan)
        self.sessions.add(session)
        self.most_sessions = max(self.most_sessions, len(self.sessions))
        return session


class FakeStage:
    """A frame names its picture. Those of verification are 0 and 1."""

    reads_lines = False

    def __init__(self, release, variant, script):
        self.variant = variant

    def wanted(self, settings):
        return None

    def view(self, frame, settings):
        return frame

    def feeds(self, view, settings):
        return {"variant": self.variant, "picture": view.picture}

    def decode(self, outputs, view, settings):
        return None

    def at_width(self, width):
        return self

    def prepare_picture(self, picture):
        return {"variant": self.variant, "picture": int(picture[0, 0, 0])}

    def next_state(self, outputs):
        return {}

    def signature(self, outputs):
        return outputs["scores"]


def watched(world, seconds, slowdown=None):
    async def scenario():
        await world.agent.start()
        await world.watch(seconds)

    world.slowdown = slowdown or world.slowdown
    simulate(scenario())
    assert world.emitted("error") == []
    return world
