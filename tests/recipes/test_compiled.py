"""The `compiled` backend beside onnxruntime-web, on the recipes' releases."""

import gzip
import sys

import pytest

from tests.support.hosting import NO_GPU, OPTIMISING, SOFTWARE_WEBGPU, reasons
from tests.support.people import matte_iou
from tests.support.projects import release_of
from tests.support.real_models import real_model
from tierwise.vision.tasks import TASKS

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.version_info >= (3, 13), reason="MediaPipe 0.10.14 has no wheel"),
]
SMALLEST_POLICY = (
    "default-src 'none'; script-src CDN 'wasm-unsafe-eval'; worker-src blob: CDN; connect-src CDN"
)
FLAGS = NO_GPU + OPTIMISING
SETTLED = {"budget_ms": 60_000}
NO_RELAXED_SIMD = """{
  const { validate } = WebAssembly;
  WebAssembly.validate = (bytes) => !bytes.join().includes("253,128,2") && validate(bytes);
}"""
FAULTS = {
    "CompileError": """const { customSections } = WebAssembly.Module;
        WebAssembly.Module.customSections = (module, name) =>
          name === "tierwise" ? new WebAssembly.Module(new Uint8Array(8)) : customSections(module, name);""",
    "failed verification": """const { instantiate } = WebAssembly;
        WebAssembly.instantiate = async (module, imports) => {
          const instance = await instantiate(module, imports);
          return imports?.tierwise ? { exports: { ...instance.exports, run() {} } } : instance;
        };""",
}


def runtime_files_fetched(hosting, dist):
    files = {file.uri for runtime in release_of(dist).runtimes for file in runtime.files}
    return sorted(
        uri.removeprefix("files/").partition(".")[0] for uri in files if hosting.fetched(uri)
    )


@pytest.mark.parametrize("name", ["selfie", "face", "face-mesh", "iris", "hands", "pose"])
def test_every_variant_of_a_recipe_is_compiled_and_a_visit_begins_there(recipe, name):
    release = release_of(recipe(name) / "dist")
    assert all("compiled" in variant.backends for variant in release.variants)
    assert release.guesses[0].head_start["load"]["model"]["uri"].endswith(".weights")


@pytest.mark.parametrize(
    ("name", "source"), [("selfie", "selfie_segmentation"), ("pose", "pose_detection")]
)
def test_weights_download_as_small_as_their_source(recipe, name, source):
    dist = recipe(name) / "dist"
    ours = dist / release_of(dist).variants[0].compiled.weights.uri
    # The pose detector's source leaves out its zeros, as compression does.
    sent = next(path for path in (ours.with_suffix(".weights.br"), ours) if path.exists())
    assert sent.stat().st_size <= len(gzip.compress(real_model(source).read_bytes()))


def test_an_output_that_nothing_reads_is_not_computed(recipe):
    dist = recipe("pose") / "dist"
    module = (dist / release_of(dist).variants[0].stages[1].compiled.plain.uri).read_bytes()
    # The heatmaps, but not the matte.
    assert b'"dims": [1, 64, 64, 39]' in module and b'"dims": [1, 256, 256, 1]' not in module


@pytest.mark.parametrize(("is_relaxed", "threads"), [(True, 1), (True, 3), (False, 1)])
def test_a_page_downloads_only_the_modules_that_it_uses(recipe, host, is_relaxed, threads):
    folder = recipe("face-mesh")
    hosting = host(folder / "dist", FLAGS, csp=SMALLEST_POLICY, isolated=threads > 1)
    if not is_relaxed:
        hosting.context.add_init_script(NO_RELAXED_SIMD)
        hosting.patch_workers("agent", NO_RELAXED_SIMD)
    agent = hosting.start(**SETTLED, threads=3)
    for _ in range(3):
        result = agent.infer(folder / "scenes/several.png")
    assert [len(p["keypoints"]) for p in result["predictions"]] == [468, 468]
    assert (result["plan"]["backend"], result["plan"]["threads"]) == ("compiled", threads)
    assert runtime_files_fetched(hosting, folder / "dist") == ["compiled"]
    modules = {url for url in hosting.fetched("fp32-") if url.endswith(".wasm")}
    assert ["-relaxed." in url for url in modules] == [is_relaxed] * 2
    assert (len(hosting.fetched(".weights")), hosting.fetched(".onnx")) == (2, [])


def test_threads_give_the_very_same_answer(recipe, host):
    folder = recipe("selfie")
    agent = host(folder / "dist", FLAGS, isolated=True).start(**SETTLED, threads=1)
    pictures = [folder / f"scenes/{name}.png" for name in ("several", "turned")] * 3
    alone = [agent.infer(picture)["mask"] for picture in pictures]
    agent.configure({"threads": 4})
    together = [agent.infer(picture) for picture in pictures]
    assert {result["plan"]["threads"] for result in together} == {4}
    assert [result["mask"] for result in together] == alone


def test_a_device_with_a_gpu_and_time_to_spare_downloads_no_other_runtime(recipe, host):
    folder = recipe("selfie")
    hosting = host(folder / "dist", SOFTWARE_WEBGPU + OPTIMISING)
    # With so low a CPU score, the GPU is expected to be the faster.
    device = {"backends": {"webgpu": {"software": False}}, "cpu_score": 0.01}
    agent = hosting.start(**SETTLED, descriptor=device)
    plans = {agent.infer(folder / "scenes/upright.png")["plan"]["backend"] for _ in range(12)}
    assert (plans, runtime_files_fetched(hosting, folder / "dist")) == ({"compiled"}, ["compiled"])


def test_every_stage_downloads_while_python_has_yet_to_start(recipe, host):
    dist = recipe("face-mesh") / "dist"
    hosting = host(dist, FLAGS)
    hosting.patch_workers(
        "agent",
        """const { compile } = WebAssembly;
        WebAssembly.compile = (bytes) => (bytes.length > 1e6 ? new Promise(() => {}) : compile(bytes));""",
    )
    page = hosting.open().page
    page.evaluate("() => { Tierwise.start(); }")
    for _ in range(600):
        if len(hosting.fetched("/fp32")) < 4:
            page.wait_for_timeout(50)
    assert len(set(hosting.fetched(".weights"))) == len(set(hosting.fetched("-relaxed."))) == 2


@pytest.mark.parametrize("fault", FAULTS)
def test_a_broken_module_gives_way_to_onnxruntime(recipe, host, fault):
    folder = recipe("selfie")
    hosting = host(folder / "dist", FLAGS)
    hosting.patch_workers("agent", FAULTS[fault])
    agent, picture = hosting.start(**SETTLED), folder / "scenes/several.png"
    result = agent.infer(picture)
    assert (result["plan"]["variant"], result["plan"]["backend"]) == ("fp32-256", "wasm")
    assert matte_iou(TASKS["segment"].from_plain(result), picture) >= 0.97
    assert fault in reasons(agent.explain())["fp32-256@compiled"]


def test_settings_that_name_litert_start_what_took_its_place(recipe, host):
    hosting = host(recipe("face-mesh") / "dist", FLAGS, attributes='data-backends="litert"')
    plan = hosting.start(**SETTLED, variant="tflite-128_tflite-192").evaluate("() => agent.plan")
    assert (plan["variant"], plan["backend"]) == ("fp32-128_fp32-192", "compiled")


@pytest.mark.parametrize("name", ["selfie", "face-mesh"])
def test_it_answers_as_a_software_gpu_does(recipe, host, name):
    folder = recipe(name)
    hosting, picture = host(folder / "dist", SOFTWARE_WEBGPU), folder / "scenes/several.png"
    patient = {"load_timeout_ms": 300_000, "run_timeout_ms": 300_000, "budget_ms": 600_000}
    agent = hosting.start(**patient, allow_software_gpu=True, backends=["webgpu"])
    on_gpu = agent.infer(picture)
    agent.configure({"backends": ["compiled"]})
    on_cpu, task = agent.infer(picture), TASKS[on_gpu["task"]]
    assert (on_gpu["plan"]["backend"], on_cpu["plan"]["backend"]) == ("webgpu", "compiled")
    assert task.agreement([task.from_plain(on_gpu)], [task.from_plain(on_cpu)]) > 0.98
