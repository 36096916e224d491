"""Models that feed outputs back as inputs: how they are read, and what their variants do."""

import numpy as np
import onnx
import pytest
import tomlkit
from onnxruntime.transformers.float16 import convert_float_to_float16

from tests.support.models import make_model, node, random, save
from tests.support.projects import CAT, edit_project
from tests.support.recurrent import averaging_matte, frame_counter, video_matte
from tierwise import TierwiseError
from tierwise.build.judge.samples.samples import gather_samples
from tierwise.build.judge.sequences import on_frame
from tierwise.build.project import load_project
from tierwise.build.recognise.state_pairs import named_pairs
from tierwise.build.scaffold import init
from tierwise.build.stage_variants import make_variants
from tierwise.formats.model import ModelSpec, OutputSpec
from tierwise.formats.model_input import InputSpec
from tierwise.formats.model_state import StateSpec
from tierwise.formats.settings import VisionSettings
from tierwise.native.runtime.cpu import CpuModel
from tierwise.vision.input.pillow import open_image
from tierwise.vision.stage import Stage

UNIT = {"mean": [0.0], "std": [1.0]}
SMALL = {"sizes": [32], "webgl_sizes": [], "precisions": ["fp32"], "input": UNIT}


def initialised(folder, model, task=None):
    assumed, missing, _ = init(
        folder, str(save(model, folder / "model.onnx")), task, None, preprocess="usual"
    )
    written = tomlkit.parse((folder / "tierwise.toml").read_text()).unwrap()
    return written["model"], assumed, missing


def variants(folder, **model):
    """The model as read, each variant's verdict, and each variant's graph."""
    edit_project(folder, model=model)
    project = load_project(folder)
    found = make_variants(project, folder, gather_samples(project, folder), "", str)
    graphs = {v.id: onnx.load(v.file.uri) for v in found.variants}
    return found.stages["main"].model, {v.name: v for v in found.verdicts}, graphs


def result_on(frame, graph, spec, size):
    stage, settings = Stage(spec, *size), VisionSettings()
    feeds, view = stage.prepare(open_image(CAT), settings)
    run = on_frame(frame, CpuModel(graph.SerializeToString()), spec.state)
    return stage.decode(run(feeds), view, settings)


@pytest.mark.parametrize(
    ("fed", "given", "is_pair"),
    [
        ("r1i", "r1o", True),
        ("state_in", "state_out", True),
        ("input_state_2", "output_state_2", True),
        ("prevMask", "mask", True),
        ("past.0.key", "present.0.key", True),
        ("h0", "hn", True),
        ("c_0", "c_n", True),
        ("r1i", "r2o", False),
        ("input", "output", False),
        ("pixel_mask", "pred_masks", False),
    ],
)
def test_names_pair_an_input_with_an_output(fed, given, is_pair):
    model = make_model([node("Relu", fed, given)], {fed: [1, 4]}, {given: [1, "n"]})
    assert named_pairs(model) == ({fed: given} if is_pair else {})


def test_names_do_not_pair_tensors_of_other_shapes():
    assert not named_pairs(make_model([], {"state_in": [1, 4]}, {"state_out": [1, 5]}))


def test_video_matting_is_read_whole_and_every_variant_carries_its_state(tmp_path):
    written, _, missing = initialised(tmp_path, video_matte())
    assert (written["task"], written["output"]["name"], missing) == ("segment", "pha", [])
    assert written["state"] == [{"input": "r1i", "output": "r1o"}]
    assert written["constants"] == {"downsample_ratio": 1.0}
    assert {"name": "src", **UNIT}.items() <= written["input"].items()

    model_keys = {
        "sizes": ["64x32", 16],
        "webgl_sizes": [16],
        "constants": {"downsample_ratio": 0.5},
    }
    edit_project(tmp_path, min_agreement=0)  # much of this made-up matte lies near one half
    spec, verdicts, graphs = variants(tmp_path, **model_keys)
    assert min(v.variant.agreement for v in verdicts.values() if v.variant) >= 0.8
    assert spec.state[0].shapes == {"64x32": (1, 8, 8, 16), "16x16": (1, 8, 4, 4)}
    assert [v.reason for v in verdicts.values()] == [""] * 6 + ["WebGL lacks Expand"]
    dimensions = verdicts["fp32-64x32"].variant.dimensions
    assert (dimensions["height"], dimensions["r1i_2"]) == (32, 8)
    first, tenth = (result_on(n, graphs["fp32-64x32"], spec, (64, 32)).data for n in (1, 10))
    assert tenth.mean() > first.mean() + 50
    for name in ("fp16-64x32", "int8-64x32"):
        assert (
            np.abs(result_on(10, graphs[name], spec, (64, 32)).data - tenth.astype(int)).max() < 9
        )


def test_a_state_that_must_come_whole_gets_its_shape_from_the_graph(tmp_path):
    written, *_ = initialised(tmp_path, averaging_matte())
    assert written["output"]["name"] == "alpha"
    spec, *_ = variants(tmp_path, **{**SMALL, "sizes": [32, "24x16"]}, output={"name": ""})
    assert spec.output.name == "alpha"
    assert spec.state[0].shapes == {"32x32": (1, 8, 8, 8), "24x16": (1, 8, 4, 6)}


def test_a_shape_can_be_given_as_shares_of_the_picture(tmp_path):
    initialised(tmp_path, averaging_matte())
    pair = {"input": "state_in", "output": "state_out"}
    right = [{**pair, "shape": [1, 8, "height/4", "width / 4"]}]
    spec, *_ = variants(tmp_path, **{**SMALL, "sizes": ["24x16"]}, state=right)
    assert spec.state[0].shapes == {"24x16": (1, 8, 4, 6)}


def test_a_fixed_graph_keeps_its_one_size_and_says_why(tmp_path):
    written, assumed, _ = initialised(tmp_path, averaging_matte(("memory", "x17"), side=32))
    assert written["state"] == [{"input": "memory", "output": "x17"}] and "output" in assumed
    assert written["sizes"] == [32]
    _, verdicts, _ = variants(tmp_path, **{**SMALL, "sizes": [32, 16]})
    assert not verdicts["fp32-32"].reason
    assert "a graph with state is not rewritten" in verdicts["fp32-16"].reason


def test_an_fp16_export_takes_its_state_as_float32(tmp_path):
    initialised(tmp_path, convert_float_to_float16(averaging_matte(side=32)))
    spec, _, graphs = variants(tmp_path, **SMALL)
    first, tenth = (result_on(n, graphs["fp16-32"], spec, (32, 32)).data for n in (1, 10))
    assert spec.state[0].dtype == "float32" and tenth.mean() > first.mean() + 50


def test_the_counter_counts(tmp_path):
    initialised(tmp_path, frame_counter(), "classify")
    spec, _, graphs = variants(tmp_path, **SMALL)
    results = [result_on(n, graphs["fp32-32"], spec, (32, 32)).to_plain() for n in (1, 2, 70)]
    assert [result["predictions"][0]["index"] for result in results] == [1, 2, 70]


def with_states(nodes, inputs, outputs, **constants):
    start = [node("GlobalAveragePool", "image", "pooled"), node("Flatten", "pooled", "colour")]
    return make_model([*start, *nodes], {"image": [1, 3, 32, 32], **inputs}, outputs, constants)


def test_states_of_one_shape_and_no_telling_names_are_left_to_the_user(tmp_path):
    nodes = [
        node("Add", "colour a", "x"),
        node("Add", "x b", "y"),
        node("Concat", "x y", "z", axis=1),
    ]
    model = with_states(nodes, {"a": [1, 3], "b": [1, 3]}, {"x": [1, 3], "y": [1, 3], "z": [1, 6]})
    written, _, missing = initialised(tmp_path, model, "classify")
    assert (written["output"]["name"], missing) == ("z", ["output", "output"])
    assert "# output = SET THIS to one of x, y" in (tmp_path / "tierwise.toml").read_text()
    with pytest.raises(TierwiseError, match=r"model.state\[0\].output is missing"):
        load_project(tmp_path)


def test_a_state_that_grows_is_refused(tmp_path):
    nodes = [node("Concat", "past colour", "present", axis=0), node("Relu", "colour", "scores")]
    model = with_states(nodes, {"past": ["n", 3]}, {"present": ["m", 3], "scores": [1, 3]})
    edit = {
        "source": "model.onnx",
        "sizes": [32],
        "state": [{"input": "past", "output": "present"}],
    }
    save(model, tmp_path / "model.onnx")
    (tmp_path / "tierwise.toml").write_text(tomlkit.dumps({"model": edit}))
    with pytest.raises(TierwiseError, match=r"goes in as \[1, 3\].* as \[2, 3\]. State must keep"):
        variants(tmp_path)


def test_a_variant_that_drifts_is_left_out(tmp_path):
    """Its state adds steps that fp16 holds at first, and loses once the sum is large."""
    nodes = [
        node("Add", "sum_in start", "raised"),
        node("Add", "raised step", "stepped"),
        node("MatMul", "stepped same", "kept"),
        node("Sub", "kept start", "sum_out"),
        node("Mul", "sum_out gain", "pull"),
        node("MatMul", "colour dense", "seen"),
        node("Add", "seen pull", "scores"),
    ]
    constants = {"start": np.float32(1024), "step": np.float32(0.25), "dense": 9 * random(3, 8)}
    constants |= {"same": np.eye(8, dtype=np.float32), "gain": random(1, 8, seed=3) / 2}
    model = with_states(
        nodes, {"sum_in": [1, 8]}, {"sum_out": [1, 8], "scores": [1, 8]}, **constants
    )
    initialised(tmp_path, model, "classify")
    _, verdicts, _ = variants(tmp_path, **{**SMALL, "precisions": ["fp32", "fp16"]})
    assert not verdicts["fp32-32"].reason
    assert "with its source after 60 frames" in verdicts["fp16-32"].reason


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ([], r"also takes state_in.*\[\[model.state\]\]"),
        ([{"input": "nothing", "output": "state_out"}], 'no input "nothing"'),
        ([{"input": "state_in", "output": "state_out"}] * 2, "Name each input once"),
        ([{"input": "state_in", "output": "nothing"}], "one of state_out, alpha"),
        ([{"input": "state_in", "output": "alpha"}], "State must keep its shape"),
        ([{"input": "state_in", "output": "state_out", "shape": [1, 8, 3, 3]}], "Set `shape`"),
        ([{"input": "state_in", "output": "state_out", "shape": ["depth/2"]}], "is no length"),
        ([{"input": "state_in", "output": "state_out", "shape": [10**6] * 4}], "limit is 256"),
    ],
)
def test_a_wrong_declaration_names_its_cure(tmp_path, state, message):
    initialised(tmp_path, averaging_matte(side=32))
    with pytest.raises(TierwiseError, match=message):
        variants(tmp_path, **SMALL, state=state)


def test_a_state_of_another_type_than_its_output_is_refused(tmp_path):
    initialised(tmp_path, frame_counter(), "classify")
    with pytest.raises(TierwiseError, match="count_in is int32, and scores is float"):
        variants(tmp_path, **SMALL, state=[{"input": "count_in", "output": "scores"}])


@pytest.mark.parametrize(("named", "shown"), [("y", ["y"]), ("h", ["h", "y"])])
def test_a_result_has_state_only_if_it_is_named(named, shown):
    state = (StateSpec("g", "h", shapes={"8x8": (2,)}),)
    stage = Stage(ModelSpec("raw", InputSpec("x"), OutputSpec(named), state=state), 8, 8)
    feeds, view = stage.prepare(open_image(CAT), VisionSettings())
    result = stage.decode({"h": feeds["g"], "y": feeds["x"]}, view, VisionSettings())
    assert list(result.tensors) == shown
