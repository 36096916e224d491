"""A box's side of tests/cases/. The page's side is web/test/shared-cases.test.js."""

import json
from pathlib import Path

import pytest

from tierwise.collector.batch import MOST_BYTES, read_batch
from tierwise.errors import FileError, TierwiseError
from tierwise.formats.config import Layers
from tierwise.native.locate import Deployment, choose_release
from tierwise.native.service.probation import Probation
from tierwise.native.service.updates import Actions, Updater, news_at_take_over
from tierwise.native.store import Store
from tierwise.native.telemetry import outbox
from tierwise.native.telemetry.recorder import Recorder

RECORDER, OUTBOX, ROLLOUT = (
    json.loads((Path(__file__).parents[1] / f"cases/{name}.json").read_bytes())
    for name in ("recorder", "outbox", "rollout")
)
TIMINGS = {"preprocessMs": 1, "runMs": 2, "decodeMs": 4, "decideMs": 8}


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=[case["name"] for case in cases])


def cut_to(expected, actual):
    """`actual`, with only the keys that `expected` has."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        return {key: cut_to(value, actual.get(key)) for key, value in expected.items()}
    if isinstance(expected, list) and len(expected) == len(actual):
        return list(map(cut_to, expected, actual))
    return actual


def plan(variant):
    return {"variant": str(variant), "backend": "wasm", "threads": 1}


def stage(runs, ms):
    return {"runs": runs, "preprocessMs": ms / 4, "runMs": ms / 2, "decodeMs": ms / 4}


def spread(n):
    """Eight stages, with times in a bucket that no other `n` has."""
    return {f"{index}".rjust(32, "s"): [1, 2 ** ((n + 0.5) / 32)] for index in range(8)}


@each(RECORDER["cases"])
def test_the_recorder(case):
    bodies, now = [], {"ms": 0}
    recorder = Recorder(RECORDER["lot"], lambda: now["ms"], lambda b: bodies.append(json.dumps(b)))

    def frames(ms=16, times=1, variant="small", stages=None, carried=None, **frame):
        result = {"plan": plan(variant), "latencyMs": ms, "timings": TIMINGS, "frame": frame}
        if stages is not None:
            result["timings"] = {**TIMINGS, "stages": {k: stage(*v) for k, v in stages.items()}}
        if carried:
            result["carried"] = carried
        for _ in range(times):
            recorder.frame(result)

    steps = {
        "learn": lambda change: recorder.learn({**RECORDER["facts"], **recorder.facts, **change}),
        "hour": lambda hour: now.update(ms=hour * 3_600_000),
        "started": recorder.started,
        "failed": recorder.failed_to_start,
        "frames": lambda spec: frames(**spec),
        "plans": lambda count: [frames(variant=n) for n in range(count)],
        "spread": lambda spec: [
            frames(variant=n % spec[1], stages=spread(n)) for n in range(spec[0])
        ],
        "plan": recorder.plan_changed,
        "incident": lambda spec: recorder.incident(*spec),
        "incidents": lambda count: [recorder.incident("error", "x", plan(n)) for n in range(count)],
        "flush": lambda _: recorder.flush(),
    }
    for name, argument in case["steps"]:
        steps[name](argument)

    assert max(map(len, bodies), default=0) <= MOST_BYTES
    visits = list(dict.fromkeys(read_batch(body).visit for body in bodies))
    batches = [{**b, "visit": visits.index(b["visit"])} for b in map(json.loads, bodies)]
    assert cut_to(case["batches"], batches) == case["batches"]


@each(OUTBOX["cases"])
def test_the_outbox(case, tmp_path, monkeypatch):
    monkeypatch.setattr(outbox, "MOST_BATCHES", OUTBOX["most_batches"])
    store, answers, posted, added, day = Store(tmp_path), [], [], 0, 0

    def post(url, body):
        route, *ages = url.split("?age_s=")
        assert route == "http://collector.test/v1/batches"
        posted.append([json.loads(body)[key] for key in ("sequence", "lost_batches")])
        posted[-1] += [int(seconds) / 86_400 for seconds in ages]
        return answers.pop(0)

    def now_ns():
        return ((20_000 + day) * 86_400_000 + added) * 10**6

    queue = outbox.Outbox(store, "http://collector.test/", post, now_ns)
    for name, argument in case["steps"]:
        match name:
            case "add":
                for _ in range(argument):
                    queue.add({"visit": "v", "sequence": added})
                    added += 1
            case "send":
                answers[:], posted[:] = argument["answers"], []
                assert (queue.send(), posted) == (argument["clear"], argument["posted"])
            case "day":
                day = argument
            case "open":
                queue.is_open = argument
            case "restart":
                queue = outbox.Outbox(store, "http://collector.test/", post, now_ns)
            case _:
                assert name == "storage_full"
                store.scratch.rmdir()
                store.scratch.touch()  # every write begins in that folder


def test_the_pause_after_a_failure_doubles_up_to_a_limit():
    pauses = OUTBOX["pauses_ms"]
    assert [outbox.next_pause_ms(last) for last in (0, *pauses[:-1])] == pauses


@each(ROLLOUT["updates"])
def test_the_updater(case):
    def deployment(release, config):
        return Deployment(release, "", None, config, Layers().add(config, "the config file"))

    running, done, poll, now_s = deployment("a", {}), [], {}, 0

    async def fetch_latest():
        if "outage" in poll:
            raise TierwiseError("fetch_failed", poll["outage"])
        return deployment(poll["release"], poll.get("config", {}))

    async def take_up(how, latest):
        nonlocal running
        done.append(how)
        if "url" in poll:
            raise FileError("no_plan", poll["fails"], "0" * 64, poll["url"])
        if "fails" in poll:
            raise TierwiseError("no_plan", poll["fails"])
        running = latest

    async def stamp_of(url):
        return poll.get("host", {}).get(url)

    updater = Updater(
        Actions(
            fetch_latest,
            reconfigure=lambda latest: take_up("reconfigure", latest),
            replace=lambda latest: take_up("replace", latest),
            stamp_of=stamp_of,
            report=lambda cause: done.append(f"report {cause}"),
            now_ms=lambda: 1000 * now_s,
        )
    )

    async def follow():
        nonlocal poll, now_s
        for poll in case["polls"]:
            done[:], now_s = [], poll.get("at_s", now_s)
            if cause := poll.get("frames_fail"):
                await updater.go_back(running, deployment("a", {}), TierwiseError("any", cause))
            else:
                await updater.check(running, 1000 * ROLLOUT["retry_after_s"])
            assert done == poll["does"]

    # Nothing in it waits, so it needs no event loop, which Playwright's would be in the way of.
    with pytest.raises(StopIteration):
        follow().send(None)


@each(ROLLOUT["probations"])
def test_the_probation(case):
    probation = Probation()
    for what, times, verdicts in case["steps"]:
        heard = [
            probation.hear_error(what) if "_" in what else probation.hear_result(what == "carried")
            for _ in range(times)
        ]
        assert list(filter(None, heard)) == verdicts


@each(ROLLOUT["take_overs"])
def test_the_news_at_a_take_over(case):
    assert list(map(list, news_at_take_over(case["held"], case["release"]))) == case["told"]


@each(ROLLOUT["choices"])
def test_the_choice_of_a_release(case):
    case = json.loads(json.dumps(case).replace("OLD", "a" * 64).replace("NEW", "b" * 64))
    flags = {"config": ROLLOUT["config_url"], "release": case.get("named")}
    given, place = Layers().add(flags, "--set").resolve(), f"{ROLLOUT['dist']}release.json"
    assert choose_release(place, given, case["config"], lambda: ROLLOUT["lot"]) == case["url"]
