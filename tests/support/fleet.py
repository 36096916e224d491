"""Batches, and real collectors to send them to."""

import json
import os
import socket
import subprocess
import sys
import time
import urllib.request
from collections import Counter
from urllib.error import HTTPError, URLError

from tierwise.collector.batch import read_batch
from tierwise.formats.histogram import bucket_of
from tierwise.native.telemetry.recorder import Recorder

RELEASE_ID = "a" * 64
DEVICE = {"gpu": "none", "cores": 4, "memory_mb": 8192, "cpu_score": 1.0}


def batch(visit, latencies=(50,), sequence=0, variant="int8-224", budget_ms=200, **more):
    plan = {"variant": variant, "backend": "wasm"}
    late = sum(ms > budget_ms for ms in latencies)
    return {
        "format": 1,
        "visit": f"{visit:032x}",
        "sequence": sequence,
        "release": RELEASE_ID,
        "tier": "mid",
        "browser": "unknown",
        "device": DEVICE,
        "summary": {
            "plan": plan,
            "p95_bucket": bucket_of(max(latencies)),
            "within_budget": not late,
        },
        "frames": [
            {
                "plan": plan,
                "budget_ms": budget_ms,
                "late": late,
                "stages": {"total": Counter(map(bucket_of, latencies))},
            }
        ],
        **more,
    }


def idle_visit(visit, **more):
    return batch(visit, frames=[], summary={"plan": {}}, startup_bucket=340, **more)


def failed_start(visit, **more):
    """As a page sends it when Python never ran."""
    summary = {"plan": {}, "failed": True}
    return batch(visit, frames=[], summary=summary, **{"tier": "unknown", "device": None, **more})


def staged_result(ms, carried=(), variant="int8-224", **stages):
    """A result with the timings of a pipeline. Each stage is (runs, ms)."""
    times = {
        name: {"runs": runs, "preprocessMs": took / 4, "runMs": took / 2, "decodeMs": took / 4}
        for name, (runs, took) in stages.items()
    }
    steps = {"preprocessMs": 1, "runMs": 2, "decodeMs": 4, "decideMs": 8}
    return {
        "plan": {"variant": variant, "backend": "wasm", "threads": 1},
        "latencyMs": ms,
        "timings": {**steps, **({"stages": times} if stages else {})},
        "frame": {},
        **({"carried": list(carried)} if carried else {}),
    }


def recorded(visit, results, **facts):
    """The batch that a box makes of these results, under a budget of 200 ms."""
    batches = []
    recorder = Recorder(0, lambda: 0, lambda one: batches.append(json.loads(json.dumps(one))))
    usual = {"collector": "x", "consent": True, "sample": 1, "budgetMs": 200, "tier": "mid"}
    labels = {"release": RELEASE_ID, "cohort": "", "browser": "unknown", "deviceId": ""}
    recorder.learn({**usual, **labels, "device": DEVICE, **facts})
    for result in results:
        recorder.frame(result)
    recorder.flush()
    [one] = batches
    return {**one, "visit": f"{visit:032x}"}


def pipeline_batch(visit, fresh, carried, fresh_ms=300, carried_ms=20, **facts):
    """A detector on each frame, and a mesh of three faces on those that are not carried."""
    results = [staged_result(fresh_ms, model=(1, 16), mesh=(3, 256))] * fresh
    results += [staged_result(carried_ms, ["mesh"], model=(1, 16))] * carried
    return recorded(visit, results, **facts)


def write(store, *batches, days_ago=0):
    store.write(
        [read_batch(json.dumps(one)) for one in batches], int(time.time() - 86_400 * days_ago)
    )


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def request(url, body=None, **headers):
    """(status, text)"""
    data = json.dumps(body).encode() if isinstance(body, dict) else body
    try:
        with urllib.request.urlopen(
            urllib.request.Request(url, data, headers), timeout=30
        ) as answer:
            return answer.status, answer.read().decode()
    except HTTPError as refusal:
        return refusal.code, refusal.read().decode()


def wait_until(read, seconds=60):
    deadline = time.monotonic() + seconds
    while True:
        try:
            if found := read():
                return found
        except (URLError, ConnectionError):
            pass
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)


class Collector:
    def __init__(self, db, *options, **environment):
        port, self._environment = free_port(), environment
        self.url = f"http://127.0.0.1:{port}"
        self._command = [
            sys.executable,
            "-m",
            "tierwise",
            "collect",
            "--db",
            str(db),
            "--port",
            str(port),
            *options,
        ]

    def start(self):
        self.process = subprocess.Popen(
            self._command, stdout=subprocess.PIPE, text=True, env=os.environ | self._environment
        )
        wait_until(lambda: request(f"{self.url}/health")[0] == 200)
        return self

    def kill(self):
        self.process.kill()
        self.process.communicate()

    def post(self, body, **headers):
        return request(f"{self.url}/v1/batches", body, **headers)[0]

    def report(self, by="tier,cohort"):
        return json.loads(request(f"{self.url}/v1/report?by={by}")[1])

    __enter__ = start

    def __exit__(self, *_):
        if self.process.returncode is None:
            self.kill()
