import json

import pytest

from tests.support.hosting import SOFTWARE_WEBGPU, reasons
from tests.support.projects import CAT, COFFEE, republish, run_on_host, variant_of
from tierwise import TierwiseError

STRICT = (
    "default-src 'none'; script-src CDN 'wasm-unsafe-eval' blob:; "
    "worker-src blob: CDN; connect-src CDN"
)
GENEROUS = 600_000
# With so generous a budget, a compiled plan would always win.
OF_ONNXRUNTIME = ["webgpu", "webgl", "wasm"]


@pytest.mark.parametrize(
    ("called_real", "backend", "variant"),
    [("webgpu", "webgpu", "fp32-96"), ("webgl", "webgl", "webgl-96"), (None, "wasm", "int8-96")],
)
def test_the_descriptor_alone_picks_the_backend_and_each_knows_the_photos(
    host, resnet, tmp_path, called_real, backend, variant
):
    def keep_the_small_variants(release):
        release["variants"] = [v for v in release["variants"] if v["width"] == 96]

    hosting = host(republish(resnet, tmp_path / "dist", keep_the_small_variants), SOFTWARE_WEBGPU)
    gpus = {called_real: {"software": False}} if called_real else {}
    device = {"backends": gpus, "cpu_score": 1}
    agent = hosting.start(budget_ms=GENEROUS, descriptor=device, backends=OF_ONNXRUNTIME)
    results = [agent.infer(photo) for photo in (CAT, COFFEE)]
    assert [result["predictions"][0]["index"] for result in results] == [285, 967]
    assert (results[0]["plan"]["backend"], results[0]["plan"]["variant"]) == (backend, variant)


def test_the_plain_graph_is_caught_on_webgl_and_never_serves(host, resnet, tmp_path):
    from tierwise.build.graphs.graph import load_onnx, with_fixed_input
    from tierwise.build.publish.dist import staging_for
    from tierwise.formats.schema import to_data

    source = load_onnx(resnet / variant_of(resnet, "fp32-96").file.uri, "source")
    plain = with_fixed_input(source, "pixel_values", (1, 3, 96, 96)).SerializeToString()
    with staging_for(tmp_path / "dist") as staging:
        file = staging.add("plain.onnx", plain)

    def force_onto_webgl(release):
        release["variants"] = [v for v in release["variants"] if v["width"] == 96]
        release["variants"][-1]["file"] = to_data(file)

    hosting = host(republish(resnet, tmp_path / "dist", force_onto_webgl), ())
    hosting.cdn.answers[file.uri] = plain
    agent = hosting.start(
        budget_ms=GENEROUS,
        allow_software_gpu=True,
        descriptor={"cpu_score": 1},
        backends=OF_ONNXRUNTIME,
    )
    assert "failed verification" in reasons(agent.explain())["webgl-96@webgl"]
    result = agent.infer(CAT)
    assert (result["plan"]["backend"], result["predictions"][0]["index"]) == ("wasm", 285)


@pytest.mark.parametrize(
    ("config", "variant", "over_budget"),
    [
        ({"budget_ms": GENEROUS, "quality_tolerance": 0}, "fp32-224", False),
        (
            {"budget_ms": GENEROUS, "quality_tolerance": 0, "descriptor": {"memory_mb": 512}},
            "int8-224",
            False,
        ),
        ({"budget_ms": 1, "backends": ["wasm"], "min_quality": 0}, "-96", True),
    ],
)
def test_less_memory_or_time_gives_a_lighter_plan(host, resnet, config, variant, over_budget):
    plan = host(resnet).start(**config).evaluate("() => agent.plan")
    assert plan["variant"].endswith(variant)
    assert plan["overBudget"] is over_budget


@pytest.mark.parametrize("backend", ["compiled", "wasm"])
def test_it_runs_threaded_across_origins_under_a_strict_policy(host, tiny, backend):
    hosting = host(tiny, isolated=True, csp=STRICT)
    agent = hosting.start(threads=2, variant="fp32-64", backends=[backend])
    result = agent.infer(CAT)
    assert result["plan"]["threads"] == 2
    assert result["predictions"][0]["index"] == run_on_host(tiny, "fp32-64", CAT).top[0]


def test_only_the_chosen_plan_is_fetched_with_progress_and_then_cached(host, tiny):
    hosting = host(tiny)
    start = """async () => {
      const reports = [];
      await Tierwise.start({ variant: "int8-64", onProgress: (report) => reports.push(report) });
      return reports;
    }"""
    first = hosting.open()
    reports = first.evaluate(start)
    assert hosting.fetched(".onnx") == [f"/dist/{variant_of(tiny, 'int8-64').file.uri}"]
    assert all("ort-wasm" in path for path in hosting.fetched("/ort-"))
    assert {report["stage"] for report in reports} == {
        "python",
        "probe",
        "runtime",
        "model",
        "verify",
    }
    loaded = [report["loaded"] for report in reports]
    assert loaded == sorted(loaded)
    assert loaded[-1] == reports[-1]["total"] > 20e6

    # A start does not wait for the cache. The release itself is cached too.
    first.evaluate(
        """async (count) => {
          const cache = await caches.open("tierwise-files-v1");
          await until(async () => (await cache.keys()).length > count);
        }""",
        len(set(hosting.fetched("/files/"))),
    )
    hosting.cdn.requests.clear()
    second = hosting.open()
    hosting.context.new_cdp_session(second.page).send("Network.clearBrowserCache")
    second.evaluate(start)
    assert hosting.fetched("/files/") == []


def test_a_model_with_one_changed_byte_is_refused(host, tiny):
    file = variant_of(tiny, "int8-64").file
    content = bytearray((tiny / file.uri).read_bytes())
    content[len(content) // 2] ^= 1
    hosting = host(tiny)
    hosting.cdn.answers[file.uri] = bytes(content)
    with pytest.raises(
        TierwiseError, match=f"is not the file that the release pins.*{file.sha256}"
    ):
        hosting.start(variant="int8-64")


def test_all_four_layers_of_config_apply(host, tiny, tmp_path):
    defaults = {"cohort": "release", "min_quality": 0.1, "top_k": 1, "budget_ms": 1001}
    dist = republish(tiny, tmp_path / "dist", lambda release: release.update(config=defaults))
    hosting = host(
        dist, attributes='data-config="/config.json" data-top-k="3" data-budget-ms="1003"'
    )
    file = {"min_quality": 0.2, "top_k": 2, "budget_ms": 1002}
    hosting.origin.answers["config.json"] = json.dumps(file).encode("utf-8-sig")
    agent = hosting.start(budget_ms=1004)
    config = agent.explain()["config"]
    keys = ("cohort", "minQuality", "topK", "budgetMs")
    assert [config[key] for key in keys] == ["release", 0.2, 3, 1004]
    assert len(agent.infer(CAT)["predictions"]) == 3


def test_a_misspelt_attribute_is_refused_with_the_nearest_name(host, tiny):
    hosting = host(tiny, attributes='data-budget="5"')
    with pytest.raises(TierwiseError, match='Did you mean "data-budget-ms"') as refusal:
        hosting.start()
    assert refusal.value.code == "bad_config"
