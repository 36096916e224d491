import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from tests.support.real_models import mediapipe_python, real_model
from tests.support.tflite_models import Lite, noise, on_litert, on_onnx, properties, small_model
from tierwise.assets import PHOTOS
from tierwise.build.convert.tflite import check
from tierwise.build.convert.tflite.convert import tflite_to_onnx
from tierwise.build.convert.tflite.interpreter import interpret_apart
from tierwise.build.convert.tflite.operators import CONVERSIONS, arithmetic
from tierwise.build.graphs.graph import image_input, shape_of
from tierwise.errors import TierwiseError

FACE = (0.28, 0.06, 0.60, 0.38)
# Runs the attention mesh on the whole of a picture.
MESH_ON_MEDIAPIPE = """
import json, sys
import mediapipe as mp, numpy as np
from mediapipe.python._framework_bindings import resource_util
resource_util.set_resource_dir(mp.__path__[0] + "/..")
graph = mp.CalculatorGraph(graph_config='''
  input_stream: "image" input_stream: "roi" output_stream: "points"
  node { calculator: "FaceLandmarkCpu" input_stream: "IMAGE:image" input_stream: "ROI:roi"
         input_side_packet: "WITH_ATTENTION:attention" output_stream: "LANDMARKS:points" }''')
from mediapipe.framework.formats import landmark_pb2, rect_pb2
found = []
graph.observe_output_stream("points", lambda _, packet: found.append(mp.packet_getter.get_proto(packet)))
graph.start_run({"attention": mp.packet_creator.create_bool(True)})
whole = rect_pb2.NormalizedRect(x_center=0.5, y_center=0.5, width=1, height=1)
image = mp.packet_creator.create_image_frame(np.load(sys.argv[1]), image_format=mp.ImageFormat.SRGB)
graph.add_packet_to_input_stream("image", image.at(0))
graph.add_packet_to_input_stream("roi", mp.packet_creator.create_proto(whole).at(0))
graph.close()
print(json.dumps([[point.x, point.y] for point in found[0].landmark]))
"""


def face(width, height, degrees=0):
    photo = Image.open(PHOTOS / "astronaut.jpg").convert("RGB")
    box = np.multiply(FACE, photo.size * 2).tolist()
    return np.asarray(photo.resize((width, height), box=box).rotate(degrees))


def refusal(content):
    with pytest.raises(TierwiseError) as caught:
        tflite_to_onnx(content, "m.tflite")
    return str(caught.value)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "transposes"),
    [
        ("selfie_segmentation", 2),
        ("face_detection_full_range_sparse", 3),
        ("palm_detection_lite", 5),
        ("hand_landmark_lite", 1),
        ("hand_recrop", 2),
    ],
)
def test_a_real_model_answers_as_on_litert_and_is_transposed_only_at_its_ends(name, transposes):
    content = real_model(name).read_bytes()
    model = tflite_to_onnx(content, name)
    image = image_input(model)
    picture = np.float32(face(image.width, image.height)[None] / 255)
    for ours, theirs in zip(on_onnx(model, picture), on_litert(content, picture), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=2e-3, strict=True)
    assert [node.op_type for node in model.graph.node].count("Transpose") == transposes


@pytest.mark.slow
@pytest.mark.skipif(sys.version_info >= (3, 13), reason="MediaPipe 0.10.14 has no wheel")
def test_the_attention_mesh_which_litert_cannot_run_answers_as_on_mediapipe(tmp_path):
    pixels = face(192, 192, degrees=15)
    np.save(tmp_path / "face.npy", pixels)
    command = [mediapipe_python(), "-I", "-c", MESH_ON_MEDIAPIPE, tmp_path / "face.npy"]
    theirs = 192 * np.array(json.loads(subprocess.check_output(command)))
    model = tflite_to_onnx(real_model("face_landmark_with_attention").read_bytes(), "mesh")
    _, lips, left_eye, right_eye, *irises, _ = (
        x.reshape(-1, 2) if x.size > 1 else x
        for x in on_onnx(model, np.float32(pixels[None] / 255))
    )
    ours = np.concatenate([lips[:1], left_eye[:1], right_eye[:1], *irises])
    np.testing.assert_allclose(ours, theirs[[61, 33, 263, *range(468, 478)]], atol=0.01)


def test_the_outside_is_the_file_s_own_and_the_bytes_never_vary():
    model = tflite_to_onnx(small_model(), "m")
    ends = [(value.name, shape_of(value)) for value in (*model.graph.input, *model.graph.output)]
    assert ends == [("image", (1, 8, 8, 3)), ("scores", (1, 3))]
    assert (
        model.SerializeToString() == tflite_to_onnx(small_model(), "elsewhere").SerializeToString()
    )


def test_tensors_with_one_name_or_none_are_told_apart():
    m = Lite()
    x = m.input(1, 2, 2, 3, name="")
    model = tflite_to_onnx(
        m.content([m.op(kind, x, out={"name": "y"}) for kind in ("ABS", "NEG")]), "m"
    )
    assert [value.name for value in (*model.graph.input, *model.graph.output)] == [
        "tensor_0",
        "y",
        "y_2",
    ]


def test_sides_that_the_file_leaves_open_get_a_usable_size():
    m = Lite()
    x = m.input(1, 1, 1, 3)
    m.graph.tensors[x].shapeSignature = [-1, -1, -1, 3]
    model = tflite_to_onnx(m.content(m.conv(x, noise(2, 3, 3, 3), stride=2)), "m")
    assert shape_of(model.graph.output[0]) == (1, 128, 128, 2)


def test_a_detector_s_head_runs_at_another_size_once_its_input_is_changed():
    def head(side):
        m = Lite()
        x = m.conv(m.input(1, side, side, 3), noise(12, 3, 3, 3), stride=2)
        x = m.op(
            "RESIZE_BILINEAR",
            x,
            [(side + 1) // 2 * 2] * 2,
            options="ResizeBilinear",
            halfPixelCenters=True,
        )
        return m.content(m.op("RESHAPE", x, [1, ((side + 1) // 2 * 2) ** 2 * 3, 4]))

    model, picture = tflite_to_onnx(head(16), "m"), noise(1, 9, 9, 3)
    for side in model.graph.input[0].type.tensor_type.shape.dim[1:3]:
        side.dim_value = 9
    model.graph.output[0].type.tensor_type.ClearField("shape")
    np.testing.assert_allclose(on_onnx(model, picture), on_litert(head(9), picture), atol=1e-5)


@pytest.mark.parametrize(
    ("dtype", "scale", "zero", "fed_as", "normalisation"),
    [
        ("uint8", None, 0, "uint8", None),
        ("uint8", 1 / 128, 128, "uint8", None),
        ("uint8", 1 / 255, 0, "uint8", None),
        ("uint8", 0.0187, 114, "float32", None),
        ("int8", 1 / 255, -128, "float32", ("[0.0]", "[255.0]")),
        ("int8", 1 / 127.5, -1, "float32", ("[127.5]", "[127.5]")),
        ("int8", 1.0, -128, "float32", ("[0.0]", "[1.0]")),
        ("int8", 0.0187, -14, "float32", None),
    ],
)
def test_a_quantised_input_says_only_what_is_certain(dtype, scale, zero, fed_as, normalisation):
    m = Lite()
    x = m.input(1, 4, 4, 3, dtype=dtype, scale=scale, zero=zero)
    model = tflite_to_onnx(m.content(m.op("DEQUANTIZE" if scale else "CAST", x)), "m")
    found = properties(model)
    assert image_input(model).dtype == fed_as
    assert (found.get("input_mean"), found.get("input_std")) == (normalisation or (None, None))
    real = (100 - zero) * (scale or 1)
    (answer,) = on_onnx(model, np.full((1, 4, 4, 3), 100 if fed_as == "uint8" else real, fed_as))
    np.testing.assert_allclose(answer, real, rtol=1e-5)


def test_all_unsupported_operators_are_named_at_once():
    m = Lite()
    x = m.op("FlexErf", m.op("RFFT2D", m.op("ABS", m.input(1, 4, 4, 3))))
    message = refusal(m.content(m.op("CAST", x, out={"dtype": "complex64"})))
    assert (
        "m.tflite uses what Tierwise cannot convert: FlexErf, RFFT2D, complex64 tensors." in message
    )


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (
            lambda m, x: m.op("QUANTIZE", x, out={"dtype": "int16", "scale": 0.1}),
            "QUANTIZE with activations quantised to int16",
        ),
        (
            lambda m, x: m.op("TILE", x, m.input(4, dtype="int32")),
            "TILE with a shape or setting that is computed",
        ),
        (
            lambda m, x: m.op("TILE", x, [1, 9999, 9999, 1]),
            "TILE with a result larger than a tab can hold",
        ),
        (lambda m, x: m.op("TransformLandmarks", x, x), "TransformLandmarks in version 1"),
        (lambda m, x: m.op("edgetpu-custom-op", x), "Edge TPU"),
    ],
)
def test_an_unsupported_form_of_an_operator_is_named(make, named):
    m = Lite()
    assert named in refusal(m.content(make(m, m.input(1, 4, 4, 3))))


QUANTISED = {"dtype": "int8", "scale": 0.01}


@pytest.mark.parametrize(
    "make",
    [
        lambda m, x: m.op("ADD", x, np.float32(0.1), options="Add", out={"name": "sum"}),
        lambda m, x: m.op(
            "LOGISTIC",
            m.op(
                "ADD",
                m.op("SUB", x, np.float32(99), options="Sub"),
                x,
                options="Add",
                out={"name": "sum"},
            ),
        ),
        lambda m, x: m.op(
            "ADD",
            *[m.op("QUANTIZE", x, out=QUANTISED)] * 2,
            options="Add",
            out=QUANTISED | {"name": "sum"},
        ),
    ],
    ids=["plain", "hidden by a sigmoid", "quantised"],
)
def test_a_conversion_that_differs_from_litert_is_refused(make, monkeypatch):
    m = Lite()
    content = m.content(make(m, m.input(1, 4, 4, 3)))
    tflite_to_onnx(content, "m")
    monkeypatch.setitem(arithmetic.FORMULAS, "ADD", arithmetic.FORMULAS["SUB"])
    assert (
        "does not answer as on LiteRT once converted: at the tensor sum, it is off by"
        in refusal(content)
    )


def test_a_conversion_that_gives_another_shape_is_refused(monkeypatch):
    monkeypatch.setitem(CONVERSIONS, "MEAN", lambda graph, op: graph.value(op.inputs[0]))
    assert "the shape is (1, 8, 8, 3) for LiteRT's (1, 3)" in refusal(small_model())


def test_a_model_that_litert_cannot_run_is_refused_with_its_reason(monkeypatch):
    monkeypatch.setattr(check, "interpret_apart", interpret_apart)
    m = Lite()
    message = refusal(m.content(m.op("ABS", m.input(1, 4, 4, 3), version=99)))
    assert "does not run on LiteRT" in message and "'ABS' version '99'" in message


def test_a_file_that_is_cut_anywhere_is_refused():
    content = small_model()
    for length in range(8, len(content) - 4, 13):
        assert "cut short" in refusal(content[:length])
