"""What makes a start quick. How quick it is, is for the benchmarks."""

import gzip
import threading
import zipfile

import pytest

from tests.support.fleet import wait_until
from tests.support.hosting import SOFTWARE_WEBGPU, drop_connection, reasons
from tests.support.projects import CAT, COFFEE, release_of, variant_of

STAGES = """async (options) => {
  const stages = new Set();
  window.agent = await Tierwise.start({ ...options, onProgress: ({ stage }) => stages.add(stage) });
  return [...stages];
}"""


def test_the_likely_plan_loads_before_python_and_a_second_visit_verifies_nothing(host, resnet):
    hosting, model = host(resnet), variant_of(resnet, "w8-224").compiled.weights.uri
    model_was_asked_for = threading.Event()

    def hold_until_then(request):
        if not model_was_asked_for.wait(30):
            drop_connection(request)

    hosting.cdn.answers[model] = lambda _: model_was_asked_for.set()
    hosting.cdn.answers["pyodide"] = hold_until_then
    first = hosting.open()
    assert "verify" in first.evaluate(STAGES, {"budgetMs": 60_000})
    assert (len(hosting.fetched(".weights")), len(first.page.workers)) == (1, 1)
    first.page.close()

    hosting.cdn.requests.clear()
    second = hosting.open()
    stages = second.evaluate(STAGES, {"budgetMs": 60_000})
    assert "verify" not in stages and stages.index("model") < stages.index("probe")
    assert second.infer(CAT)["predictions"][0]["index"] == 285
    assert hosting.fetched("/files/") == []


def test_a_slow_device_takes_another_size_without_fetching_the_weights_again(host, resnet):
    hosting = host(resnet)
    hosting.cdn.site.headers = {"Cache-Control": "no-store"}
    agent = hosting.start(budget_ms=1)
    plan = agent.evaluate("() => agent.plan")
    assert (plan["variant"], plan["backend"]) == ("w8-96", "compiled")
    assert hosting.fetched("w8-224-relaxed") and len(hosting.fetched(".weights")) == 1


def test_a_head_start_that_python_does_not_want_is_ended(host, tiny):
    hosting = host(tiny)
    first = hosting.start(variant="int8-64")
    first.evaluate("() => agent.configure({ variant: 'fp32-64' })")
    first.page.close()
    second = hosting.start(variant="int8-64")
    assert second.infer(CAT)["plan"]["variant"] == "int8-64"
    wait_until(lambda: second.evaluate("() => true") and len(second.page.workers) == 2)


def test_a_captured_graph_answers_each_picture_anew(host, tiny):
    config = {"backends": ["webgpu"], "allow_software_gpu": True, "budget_ms": 60_000}
    agent = host(tiny, SOFTWARE_WEBGPU).start(**config, variant="fp32-32", graph_capture=True)
    assert "fp32-32@webgpu+capture" in reasons(agent.explain())
    captured = [agent.infer(photo)["predictions"][0]["score"] for photo in (CAT, COFFEE, CAT)]
    agent.configure({"backends": ["wasm"]})
    plain = [agent.infer(photo)["predictions"][0]["score"] for photo in (CAT, COFFEE, CAT)]
    assert captured == pytest.approx(plain, abs=0.001)
    assert abs(plain[0] - plain[1]) > 0.01


def test_the_download_is_small_and_comes_with_compressed_copies(tiny):
    release = release_of(tiny)
    agent, [wasm] = release.agent, [r for r in release.runtimes if r.name == "ort-wasm"]
    files = [agent.worker, agent.python, agent.snapshot, *agent.libraries.values(), *wasm.files]
    copies = [tiny / f"{file.uri}.gz" for file in files]
    sizes = [c.stat().st_size if c.exists() else f.size for c, f in zip(copies, files, strict=True)]
    assert sum(sizes) < 12.4e6
    assert gzip.decompress(copies[0].read_bytes()) == (tiny / agent.worker.uri).read_bytes()
    assert len(gzip.compress((tiny / "tierwise.js").read_bytes(), 6)) <= 11_000
    assert "sqlite3/__init__.pyc" not in zipfile.ZipFile(tiny / agent.stdlib.uri).namelist()
