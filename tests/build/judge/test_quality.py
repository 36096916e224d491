"""Variants are made and judged here as in a build, but nothing is published."""

from dataclasses import replace

import numpy as np
import pytest
from onnx import TensorProto

from tests.support import models
from tests.support.projects import judged, painted
from tests.support.typical import RELEASE
from tierwise import TierwiseError
from tierwise.backends.backend import BackendFacts
from tierwise.build.graphs.precisions import to_fp16
from tierwise.build.judge import host_script
from tierwise.formats.descriptor import Descriptor
from tierwise.native.runtime.providers import for_this_box

BRIGHT_BOX = """
import numpy as np, tierwise

@tierwise.decode
def bright(outputs, to_frame):
    is_bright = outputs["y"][0, 0] > 0.5
    rows, columns = np.nonzero(is_bright)
    if not len(rows):
        return tierwise.Detections(np.zeros((0, 4)), np.zeros(0), np.zeros(0, int))
    shares = np.array([[columns.min(), rows.min()], [columns.max() + 1, rows.max() + 1]]) / len(is_bright)
    corners = shares @ to_frame[:, :2].T + to_frame[:, 2]
    return tierwise.Detections(corners.reshape(1, 4), np.ones(1), np.zeros(1, int), ("lamp",))
"""
AREA = """
import tierwise

@tierwise.decode
def area(outputs):
    return {"area": (outputs["y"] > 0.5).mean()}
"""
PREPROCESS = "\n@tierwise.preprocess\ndef f(pixels):\n    import js\n"


def heat_map():
    """Its output has its input's size, so two sizes' tensors cannot be compared."""
    kernel = {"kernel": np.full((1, 3, 5, 5), 1 / 75, np.float32)}
    nodes = [models.node("Conv", "x kernel", "y", pads=[2] * 4)]
    return models.make_model(nodes, {"x": [1, 3, "h", "w"]}, {"y": [1, 1, "h", "w"]}, kernel)


def lamps(folder, script="", colour="white", source=None, config=None, count=8, **model):
    for index in range(count):
        box = (16, 16, 48, 48 + index % 2)
        painted(folder / f"samples/{index}.png", (colour, box), size=(64, 64))
    (folder / "hooks.py").write_text(script)
    keys = {"script": "hooks.py", "samples": "samples", "config": config or {}}
    keys["min_agreement"] = model.pop("min_agreement", 0.8)
    model = {"task": "raw", "sizes": [64, 32], "precisions": ["fp32"], **model}
    return judged(folder, source or heat_map(), model, **keys)


def qualities(findings):
    return {variant.id: variant.quality for variant in findings.variants}


@pytest.mark.parametrize(("script", "measure"), [(BRIGHT_BOX, "F1"), (AREA, "JSON")])
def test_a_variant_whose_tensors_differ_is_kept_if_its_hooks_results_agree(
    tmp_path, script, measure
):
    assert list(qualities(lamps(tmp_path))) == ["fp32-64"]
    findings = lamps(tmp_path, script)
    assert qualities(findings)["fp32-32"] > 0.85
    assert measure in findings.basis.measure and "decode hook" in findings.basis.measure
    assert (findings.basis.samples, findings.basis.found, findings.notes) == (4, 4, [])


def test_a_hooks_boxes_are_held_against_labelled_boxes(tmp_path):
    (tmp_path / "samples").mkdir()
    for index in range(8):
        (tmp_path / f"samples/{index}.txt").write_text("0 0.5 0.5 0.5 0.5\n0 0.1 0.1 0.1 0.1\n")
    findings = lamps(tmp_path, BRIGHT_BOX)
    assert qualities(findings) == {"fp32-64": 0.667, "fp32-32": 0.667}
    assert findings.basis.measure == "F1 against labels through the decode hook"


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (f"import js\n{AREA}", "No module named 'js'"),
        (AREA.replace("    return", "    import js\n    return"), "No module named 'js'"),
        (AREA.replace('"y"', '"z"'), "KeyError: 'z'"),
        (AREA.replace("    return", "    while True: pass\n    return"), "did not return"),
    ],
)
def test_a_hook_that_cannot_run_here_is_noted_and_done_without(
    tmp_path, monkeypatch, script, cause
):
    if "while" in script:
        monkeypatch.setattr(host_script, "LEAST_PATIENCE_S", 0)
    model = {"task": "raw", "sizes": [32], "precisions": ["fp32"]}
    (tmp_path / "hooks.py").write_text(script)
    config = {"hook_timeout_ms": 100}
    findings = judged(tmp_path, heat_map(), model, script="hooks.py", config=config)
    assert qualities(findings) == {"fp32-32": 1}
    assert cause in findings.notes[0] and "hook" not in findings.basis.measure


def test_without_its_preprocess_hook_nothing_is_calibrated_and_quality_is_unknown(tmp_path):
    model_keys = {"sizes": [32], "precisions": ["fp32", "int8"]}
    assert "preprocess hook" in lamps(tmp_path, AREA + PREPROCESS, **model_keys).verdicts[1].doubt
    findings = lamps(tmp_path, AREA + PREPROCESS, min_agreement=0, **model_keys)
    assert [(v.id, v.is_quality_known) for v in findings.variants] == [("fp32-32", False)]
    assert "cannot be calibrated" in findings.verdicts[1].reason
    with pytest.raises(TierwiseError, match="ZeroDivisionError"):
        lamps(tmp_path, AREA + PREPROCESS.replace("import js", "1 / 0"))


def test_with_nothing_found_quality_is_unknown_and_larger_and_more_exact_comes_first(tmp_path):
    precisions = ["fp32", "fp16", "int8"]
    findings = lamps(tmp_path, BRIGHT_BOX, "#111", precisions=precisions, min_agreement=0)
    found = qualities(findings)
    order = [f"{kind}-{size}" for size in (64, 32) for kind in ("fp32", "fp16", "int8")]
    assert sorted(found, key=found.get, reverse=True) == order
    assert found["fp32-64"] == 0.5 and not any(v.is_quality_known for v in findings.variants)
    assert "Quality is unknown" in findings.notes[0] and "Set `samples`" in findings.notes[0]


@pytest.mark.parametrize(
    ("config", "is_known"),
    [({}, True), ({"threshold": 0.5}, False), ({"thresholds": {"lamp": 0.5}}, False)],
)
def test_what_the_projects_threshold_would_hide_is_no_finding(tmp_path, config, is_known):
    faint = BRIGHT_BOX.replace("np.ones(1)", "np.full(1, 0.4)")
    variants = lamps(tmp_path, faint, config=config).variants
    assert {variant.is_quality_known for variant in variants} == {is_known}


def test_the_page_shows_a_sample_that_only_calibrates_if_no_other_has_a_finding(tmp_path):
    first_only = BRIGHT_BOX.replace("if not len(rows):", "if not len(rows) or rows.max() > 47:")
    findings = lamps(tmp_path, first_only, count=2, sizes=[64])
    assert [path.name for path in findings.previews.frames] == ["0.png", "1.png"]
    assert [len(result) for result in findings.verdicts[0].shown] == [1, 0]
    assert findings.basis.found == 0


def test_a_finding_that_only_a_crop_of_the_sample_has_is_none(tmp_path):
    only_crops = BRIGHT_BOX.replace("if not len(rows):", "if to_frame[0, 0] >= 64:")
    assert lamps(tmp_path, only_crops).basis.found == 0


def overflowing():
    nodes = [
        models.node("Cast", "x", "h", to=TensorProto.FLOAT16),
        models.node("Mul", "h gain", "large"),
        models.node("Mul", "large large", "square"),
        models.node("Sqrt", "square", "root"),
        models.node("Cast", "root", "y", to=TensorProto.FLOAT),
    ]
    shape = [1, 3, "h", "w"]
    return models.make_model(nodes, {"x": shape}, {"y": shape}, {"gain": np.float16(1000)})


@pytest.mark.parametrize(
    ("make", "in_browsers"),
    [
        (lambda: to_fp16(heat_map()), ("webgpu", "wasm", "webnn", "compiled")),
        (overflowing, ("wasm", "compiled")),
    ],
)
def test_an_fp16_source_runs_on_cpus_and_on_gpus_unless_it_overflows(tmp_path, make, in_browsers):
    [variant] = lamps(tmp_path, source=make(), sizes=[32]).variants
    assert (variant.id, variant.backends) == ("fp16-32", in_browsers)
    box = Descriptor({"cpu": BackendFacts(True)})
    release = replace(RELEASE, variants=(variant, RELEASE.variant("fp16-224")))
    assert [v.backends for v in for_this_box(release, box, "1").variants] == [("cpu",), ()]
