"""LiteRT.js beside onnxruntime-web, on the recipes' releases."""

import sys

import pytest

from tests.support.hosting import NO_GPU, OPTIMISING, SOFTWARE_WEBGPU, reasons
from tests.support.people import matte_iou
from tests.support.projects import edit_project, release_of
from tierwise import TierwiseError
from tierwise.build.builder import build
from tierwise.build.read.tflite.flatbuffer import read_network
from tierwise.build.recipes import init_recipe
from tierwise.lab.checks.correctness import check_answers
from tierwise.vision.tasks import TASKS

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.version_info >= (3, 13), reason="MediaPipe 0.10.14 has no wheel"),
]
SMALLEST_POLICY = (
    "default-src 'none'; script-src CDN 'wasm-unsafe-eval'; worker-src blob: CDN; connect-src CDN"
)
FLAGS = NO_GPU + OPTIMISING
SETTLED = {"budget_ms": 60_000, "optional_download_mb": 0}
NO_RELAXED_SIMD = """{
  const { validate } = WebAssembly;
  WebAssembly.validate = (bytes) => !bytes.join().includes("253,128,2") && validate(bytes);
}"""
FAULTS = {
    "CompileError": """const { instantiate } = WebAssembly;
        WebAssembly.instantiate = (bytes, imports) => instantiate(self.Module === undefined
          && self.ModuleFactory ? new Uint8Array(8) : bytes, imports);""",
    "failed verification": """const post = MessagePort.prototype.postMessage;
        MessagePort.prototype.postMessage = function (message, ...rest) {
          const spoil = (value) => value instanceof Float32Array ? value.reverse()
            : value && !ArrayBuffer.isView(value) && typeof value === "object" && Object.values(value).forEach(spoil);
          if ("ModuleFactory" in self) spoil(message);
          post.call(this, message, ...rest);
        }""",
}


def runtimes_fetched(hosting, dist):
    return [r.name for r in release_of(dist).runtimes if hosting.fetched(r.worker.uri)]


@pytest.mark.parametrize("name", ["selfie", "face-mesh", "hands", "pose"])
def test_a_recipe_is_smaller_on_litert_and_begins_there(recipe, name):
    release = release_of(recipe(name) / "dist")
    lite, converted = (
        next(v for v in release.variants if backend in v.backends) for backend in ("litert", "wasm")
    )
    assert lite.quality == converted.quality and "litert" in lite.timed_gflops
    assert sum(f.size for f in lite.files) < 0.7 * sum(f.size for f in converted.files)
    assert release.first_guess.head_start["load"]["model"]["uri"].endswith(".tflite")


def test_an_output_that_nothing_reads_is_not_computed(recipe):
    dist = recipe("pose") / "dist"
    lite = next(v for v in release_of(dist).variants if "litert" in v.backends)
    outputs = read_network((dist / lite.stages[1].file.uri).read_bytes()).outputs
    # The points, their presence and their heatmaps, without the matte and the points in metres.
    assert sorted(output.shape for output in outputs) == [(1, 1), (1, 64, 64, 39), (1, 195)]


@pytest.mark.parametrize(
    ("runtime", "plan", "config"),
    [
        ("litert-relaxed", ("litert", 1), {}),
        ("litert-threads", ("litert", 3), {"threads": 3}),
        ("litert-simd", ("litert", 1), {}),
        ("ort-wasm", ("wasm", 1), {"backends": ["wasm"]}),
    ],
)
def test_a_page_downloads_only_the_build_that_it_uses(recipe, host, runtime, plan, config):
    folder = recipe("face-mesh")
    hosting = host(folder / "dist", FLAGS, csp=SMALLEST_POLICY, isolated="threads" in config)
    if runtime == "litert-simd":
        hosting.context.add_init_script(NO_RELAXED_SIMD)
        hosting.patch_workers("agent", NO_RELAXED_SIMD)
    agent = hosting.start(**SETTLED, **config)
    result = agent.infer(folder / "scenes/several.png")
    assert [len(p["keypoints"]) for p in result["predictions"]] == [468, 468]
    assert (result["plan"]["backend"], result["plan"]["threads"]) == plan
    assert runtimes_fetched(hosting, folder / "dist") == [runtime]
    assert len(hosting.fetched(".tflite") + hosting.fetched(".onnx")) == 2


def test_every_stage_downloads_while_python_has_yet_to(recipe, host):
    dist = recipe("face-mesh") / "dist"
    hosting = host(dist, FLAGS)
    hosting.patch_workers("agent", "await new Promise(() => {})")
    page = hosting.open().page
    page.evaluate("() => { Tierwise.start(); }")
    for _ in range(600):
        if len(hosting.fetched(".tflite")) < 2:
            page.wait_for_timeout(50)
    assert len(set(hosting.fetched(".tflite"))) == 2


@pytest.mark.parametrize("fault", FAULTS)
def test_a_broken_litert_gives_way_to_onnxruntime(recipe, host, fault):
    folder = recipe("selfie")
    hosting = host(folder / "dist", FLAGS)
    hosting.patch_workers("runtime", FAULTS[fault])
    agent, picture = hosting.start(**SETTLED), folder / "scenes/several.png"
    result = agent.infer(picture)
    assert (result["plan"]["variant"], result["plan"]["backend"]) == ("fp32-256", "wasm")
    assert matte_iou(TASKS["segment"].from_plain(result), picture) >= 0.97
    assert fault in reasons(agent.explain())["tflite-256@litert"]


def test_a_resized_file_serves_and_the_lab_can_check_it(tmp_path, host):
    init_recipe(tmp_path, "selfie")
    edit_project(tmp_path, model={"sizes": [256, 160]}, min_agreement=0)
    build(tmp_path)
    dist = tmp_path / "dist"
    agent = host(dist, FLAGS).start(**SETTLED, variant="tflite-160")
    assert check_answers(agent, dist, release_of(dist)).agreement > 0.9


@pytest.mark.parametrize("name", ["selfie", "face-mesh"])
def test_on_a_software_gpu_it_answers_as_on_the_cpu(recipe, host, name):
    folder = recipe(name)
    hosting, picture = host(folder / "dist", SOFTWARE_WEBGPU), folder / "scenes/several.png"
    best = next(v for v in release_of(folder / "dist").variants if "litert" in v.backends)
    patient = {"load_timeout_ms": 300_000, "run_timeout_ms": 300_000, "budget_ms": 600_000}
    config = {**patient, "variant": best.id, "allow_software_gpu": True}
    agent = hosting.start(**config, backends=["litert-webgpu"])
    on_gpu = agent.infer(picture)
    agent.configure({"backends": ["litert"]})
    on_cpu, task = agent.infer(picture), TASKS[on_gpu["task"]]
    assert (on_gpu["plan"]["backend"], on_cpu["plan"]["backend"]) == ("litert-webgpu", "litert")
    assert task.agreement([task.from_plain(on_gpu)], [task.from_plain(on_cpu)]) > 0.98


def test_a_model_that_the_gpu_cannot_run_whole_is_refused_with_its_operators(recipe, host):
    hosting = host(recipe("pose") / "dist", SOFTWARE_WEBGPU)
    with pytest.raises(TierwiseError, match=r"on the GPU \(it refuses DENSIFY, DEQUANTIZE\)"):
        hosting.start(**SETTLED, allow_software_gpu=True, backends=["litert-webgpu"])
