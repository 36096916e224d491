"""Stored files that name the backends and variants of LiteRT.js still open."""

from dataclasses import replace

import msgspec
import pytest

from tests.support.typical import OFFICE_LAPTOP, RELEASE
from tierwise import TierwiseError
from tierwise.collector.batch import Device, Plan
from tierwise.core.choose.baselines import baseline_timings
from tierwise.core.choose.tiered_config import TieredConfig
from tierwise.formats.baseline import DeviceClass, read_baseline
from tierwise.formats.config import Layers
from tierwise.formats.schema import to_data
from tierwise.lab.devices.tiers import load_tiers
from tierwise.lab.measuring.envelope import Envelope, EnvelopeFile, Triple, verdicts_on


def test_a_config_gets_the_backends_and_the_variant_that_took_their_place():
    stored = {
        "backends": ["webgpu", "litert-webgpu", "webgl", "litert", "wasm"],
        "variant": "tflite-224",
        "tier_overrides": {"low": {"backends": ["litert"], "variant": "tflite-96"}},
    }
    configs = TieredConfig.of(Layers().add(stored, "the file"), RELEASE)
    base, low = configs.base, configs.by_tier["low"]
    assert (base.backends, base.variant) == (("webgpu", "webgl", "compiled", "wasm"), "fp32-224")
    assert (low.backends, low.variant) == (("compiled", "wasm"), "fp32-96")


def test_a_quantised_file_gives_way_to_its_int8_graph():
    release = replace(RELEASE, variants=(RELEASE.variant("int8-224"),))
    layers = Layers().add_attributes({"data-variant": "tflite-224"})
    assert TieredConfig.of(layers, release).base.variant == "int8-224"


def test_an_error_offers_only_the_backends_of_today():
    with pytest.raises(TierwiseError, match='Did you mean "compiled"') as refusal:
        Layers().add({"backends": ["compile"]}, "the file")
    assert "litert" not in str(refusal.value)


def test_a_tiers_file(tmp_path):
    (file := tmp_path / "tiers.toml").write_text(
        '[tiers.own]\nconfig = { backends = ["litert-webgpu", "litert"] }\n'
        'expect = { backend = "litert-webgpu", final_backend = "litert" }\n'
    )
    tier = load_tiers(file).tiers["own"]
    assert tier.config["backends"] == ["webgpu", "compiled", "wasm"]
    assert (tier.expect.backend, tier.expect.final_backend) == ("webgpu", "wasm")


def test_a_baseline_opens_whole_and_its_times_are_not_taken_for_another_runtimes():
    entry = {"device": to_data(DeviceClass.of(OFFICE_LAPTOP)), "plan": "tflite-224@litert"}
    entry |= {"model": "abc", "runtime": "litert-relaxed 2.5.3", "sustained_p95_ms": 20.0}
    baseline = read_baseline({"format": 1, "entries": [entry]}, "the file")
    assert to_data(baseline.entries[0]).items() >= entry.items()
    assert baseline_timings(baseline, OFFICE_LAPTOP, [])[0] == {}


@pytest.mark.parametrize(
    ("then", "now"),
    [
        ("tflite-128_lite-tflite-192@litertx2", "fp32-128_lite-fp32-192@compiledx2"),
        ("tflite-256@litert-webgpu", "fp32-256@webgpu"),
    ],
)
def test_an_envelope_is_compared_with_the_plan_that_took_its_place(then, now):
    def file(plan, ms):
        envelope = Envelope(plan, Triple("model", plan, "device"), 1, ms, ms, (ms,) * 9)
        return EnvelopeFile("id", "wasm", (envelope,))

    [verdict] = verdicts_on(file(then, 20), file(now, 10), 0.1, is_paired=False)
    assert (verdict.outcome, verdict.changed) == ("faster", ("runtime",))


def test_the_collector_takes_batches_from_releases_that_have_it():
    assert msgspec.convert({"variant": "tflite-256", "backend": "litert"}, Plan).backend == "litert"
    device = {"gpu": "litert-webgpu", "cores": 4, "memory_mb": 4096, "cpu_score": 1}
    assert msgspec.convert(device, Device).gpu == "litert-webgpu"
