from dataclasses import replace

import pytest

from tests.support.simulation import World, simulate
from tests.support.typical import OFFICE_LAPTOP, RELEASE
from tierwise.core.choose.facts import BaselineRead
from tierwise.formats.baseline import Baseline, DeviceClass, Measured, Run, merged

# It would hold 224 pixels when cool, but not for long.
SUSTAINED_MS = {"int8-224": 320, "int8-160": 150, "fp32-224": 700, "fp32-160": 350}


def baseline(device=OFFICE_LAPTOP, **changes):
    entries = (
        Measured(
            DeviceClass.of(device),
            f"{name}@wasm",
            RELEASE.variant(name).file.sha256,
            "ort-wasm 1",
            ms,
        )
        for name, ms in SUSTAINED_MS.items()
    )
    return Baseline(tuple(replace(entry, **changes) for entry in entries))


@pytest.mark.parametrize(
    ("given", "plan", "notice"),
    [
        (baseline(), "int8-160@wasm", "sustained timings of 4 plans were used"),
        (baseline(replace(OFFICE_LAPTOP, cpu_score=1.3)), "int8-160@wasm", "were used"),
        (baseline(replace(OFFICE_LAPTOP, cores=2)), "int8-224@wasm", "nothing for this release"),
        (baseline(model="other"), "int8-224@wasm", "it was ignored"),
        (baseline(runtime="ort-wasm 2"), "int8-224@wasm", "it was ignored"),
    ],
)
def test_a_first_visit_starts_and_stays_on_the_plan_that_its_class_sustains(given, plan, notice):
    world = World()
    world.learn(BaselineRead(given))

    async def visit():
        await world.agent.start()
        await world.watch(60)
        return world.agent.explain()["baseline"]

    assert notice in simulate(visit())
    assert (world.plan, world.changes) == (plan, [])


def test_an_entry_from_telemetry_applies_to_the_plan_with_its_options():
    world = World(backend_options={"wasm": {"any": 1}})
    world.learn(BaselineRead(baseline()))
    best = world.knowledge.ranking()[0]
    assert (best.plan.id.partition("+")[:2], best.source) == (("int8-160@wasm", "+"), "baseline")


def test_merging_averages_the_same_thing_by_its_runs_and_keeps_the_rest():
    whole = merged(
        [
            baseline(sustained_p95_ms=100, runs=3),
            baseline(sustained_p95_ms=200),
            baseline(model="x"),
        ]
    )
    assert len(whole.entries) == 8
    assert (whole.entries[0].sustained_p95_ms, whole.entries[0].runs) == (125, 4)


def test_a_run_counts_once_however_often_and_by_whichever_way_it_is_merged():
    def run(name, ms):
        return baseline(sustained_p95_ms=ms, parts=(Run(name, ms),))

    a, b, twin, nameless = (
        run("a", 100),
        run("b", 200),
        run("c", 200),
        baseline(sustained_p95_ms=60),
    )
    whole = merged([merged([a, b, nameless]), merged([b, twin]), a, nameless])
    assert (whole.entries[0].sustained_p95_ms, whole.entries[0].runs) == (140, 4)
    assert merged([whole, whole]) == whole
