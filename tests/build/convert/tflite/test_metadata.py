import json

import flatbuffers
import numpy as np
import pytest

from ci.source_results import source_result
from tests.support.projects import painted
from tests.support.real_models import real_model
from tests.support.tflite_models import Lite, noise, on_onnx, properties, small_model
from tierwise.build.convert.tflite.archive import attached_files
from tierwise.build.convert.tflite.convert import tflite_to_onnx
from tierwise.build.convert.tflite.flatbuffer import read_network
from tierwise.build.convert.tflite.metadata import read_metadata
from tierwise.build.scaffold import init
from tierwise.errors import TierwiseError

LABELS = ["stone", "leaf", "Seelöwe"]


def flatbuffer(root):
    """A dictionary is a table, by its fields' places in the schema. A list holds tables."""
    builder = flatbuffers.Builder()
    scalars = {
        int: builder.PrependUint8Slot,
        float: builder.PrependFloat32Slot,
        np.int32: builder.PrependInt32Slot,
    }

    def written(value):
        if isinstance(value, str):
            return builder.CreateString(value)
        if isinstance(value, bytes):
            return builder.CreateByteVector(value)
        if isinstance(value, np.ndarray):
            return builder.CreateNumpyVector(value)
        if isinstance(value, list):
            offsets = [written(item) for item in value]
            builder.StartVector(4, len(offsets), 4)
            for offset in reversed(offsets):
                builder.PrependUOffsetTRelative(offset)
            return builder.EndVector()
        offsets = {
            place: written(item) for place, item in value.items() if type(item) not in scalars
        }
        builder.StartObject(max(value, default=0) + 1)
        for place, item in value.items():
            scalars.get(type(item), builder.PrependUOffsetTRelativeSlot)(
                place, offsets.get(place, item), 0
            )
        return builder.EndObject()

    builder.Finish(written(root))
    return bytes(builder.Output())


def metadata(output=None, mean=(127.0,), std=(128.0,), custom=()):
    image = {4: [{0: 1, 1: {0: np.float32(mean), 1: np.float32(std)}}]}
    return flatbuffer(
        {0: "Rocks", 1: "Finds rocks.", 3: [{2: [image], 3: [output or {}], 9: list(custom)}]}
    )


def labelled(*names):
    return {0: "probability", 6: [{0: name, 2: 2} for name in names]}


def read(**extras):
    return properties(tflite_to_onnx(small_model(**extras), "m"))


@pytest.mark.parametrize(
    "text", ["stone\nleaf\nSeelöwe", "\ufeffstone\r\nleaf \r\nSeelöwe\r\n\r\n"]
)
def test_labels_and_normalisation_are_passed_on(text):
    files = {"de.txt": "Stein\nBlatt\nSeelöwe", "labels.txt": text}
    found = read(
        metadata=metadata(labelled("labels.txt", "de.txt"), (123.675, 116.28, 103.53)), files=files
    )
    assert json.loads(found.pop("names")) == LABELS
    assert json.loads(found.pop("output:scores")) == {"name": "probability", "labels": LABELS}
    assert found == {
        "source_format": "tflite",
        "name": "Rocks",
        "description": "Finds rocks.",
        "input_mean": "[123.675, 116.28, 103.53]",
        "input_std": "[128.0]",
    }


def test_a_file_that_says_nothing_is_not_guessed_at():
    assert read() == {"source_format": "tflite"}


def test_a_model_whose_labels_are_cut_off_is_refused():
    content = small_model(
        metadata=metadata(labelled("labels.txt")), files={"labels.txt": "a\nb\nc"}
    )
    with pytest.raises(TierwiseError, match=r"cut short \(its labels, labels.txt, are missing"):
        tflite_to_onnx(content[:-10], "m")


def test_a_label_map_that_is_only_attached_is_read():
    assert json.loads(read(files={"labelmap.txt": "\n".join(LABELS)})["names"]) == LABELS


@pytest.mark.parametrize(("file", "write"), [("metadata.json", json.dumps), ("temp_meta.txt", str)])
def test_ultralytics_keys_are_written_as_its_onnx_exporter_writes_them(file, write):
    keys = {"task": "pose", "imgsz": [8, 8], "names": dict(enumerate(LABELS))}
    found = read(metadata=metadata(labelled(file)), files={file: write(keys)})
    assert (found["task"], found["imgsz"], json.loads(found["names"])) == ("pose", "[8, 8]", LABELS)


def test_a_detector_s_boxes_anchors_and_decoding_are_passed_on():
    box = {
        0: "location",
        3: {0: 3, 1: {0: np.uint32([1, 0, 3, 2]), 1: 1}},
        4: [{0: 3, 1: {0: 0.3}}],
    }
    options = flatbuffer(
        {1: {0: {0: [{0: 0.1, 1: 0.2, 2: 0.3, 3: 0.4}]}}, 2: {0: np.int32(90), 6: 10.0, 11: 1}}
    )
    found = read(metadata=metadata(box, custom=[{0: "DETECTOR_METADATA", 1: options}]))
    assert json.loads(found["output:scores"]) == {
        "name": "location",
        "score_threshold": 0.3,
        "bounding_box": {"index": [1, 0, 3, 2], "type": "boundaries", "coordinate_type": "ratio"},
    }
    detector = json.loads(found["mediapipe:detector"])
    assert detector["anchors"] == [[0.1, 0.2, 0.3, 0.4]]
    assert {key: value for key, value in detector["decoding"].items() if value} == {
        "num_classes": 90,
        "x_scale": 10,
        "sigmoid_score": True,
    }


@pytest.mark.parametrize(
    ("scale", "zero", "mean"), [(1 / 128, 127, None), (0.012566, 131, "[127.0]")]
)
def test_a_uint8_input_takes_pixels_only_where_its_quantisation_undoes_the_normalisation(
    scale, zero, mean
):
    m = Lite()
    real = m.op("DEQUANTIZE", m.input(1, 4, 4, 3, dtype="uint8", scale=scale, zero=zero))
    assert properties(tflite_to_onnx(m.content(real, metadata()), "m")).get("input_mean") == mean


def ssd_outputs(m):
    options = dict.fromkeys(
        ("y_scale", "x_scale", "h_scale", "w_scale", "nms_score_threshold", "nms_iou_threshold"),
        0.5,
    )
    return m.op(
        "TFLite_Detection_PostProcess",
        m.input(1, 5, 4),
        m.input(1, 5, 2),
        np.abs(noise(5, 4)),
        count=4,
        num_classes=2,
        max_detections=3,
        max_classes_per_detection=1,
        **options,
    )


def test_the_roles_of_ssd_s_outputs_are_named_whatever_their_order():
    m = Lite()
    found = properties(tflite_to_onnx(m.content(ssd_outputs(m)[::-1]), "m"))
    assert json.loads(found["tflite:detection_outputs"]) == {
        "boxes": "t3",
        "classes": "t4",
        "scores": "t5",
        "count": "t6",
    }


def calibrated(transform):
    """An output's description, with a default score of 0.125."""
    return {4: [{0: 2, 1: {0: transform, 1: 0.125}}], 6: [{0: "curves.csv", 2: 4}]}


def mean_colour(**extras):
    m = Lite()
    out = {"name": "scores", "shape": (1, 3)}
    return m.content(
        m.op("MEAN", m.input(1, 8, 8, 3), [1, 2], options="Reducer", out=out), **extras
    )


@pytest.mark.parametrize(
    ("transform", "curved"),
    [(0, 0.9 / (1 + np.exp(-1.6))), (1, 0.9 * 0.64 / 1.64), (2, 0.9 * 16 / 17)],
)
def test_score_calibration_is_applied_to_each_class(transform, curved):
    """The second class has no curve, and the third's score is under its least."""
    files = {"curves.csv": "0.9,2,0,0.5\r\n\r\n1,1,1,0.85\r\n"}
    content = mean_colour(metadata=metadata(calibrated(transform)), files=files)
    [scores] = on_onnx(tflite_to_onnx(content, "m"), np.full((1, 8, 8, 3), 0.8, np.float32))
    np.testing.assert_allclose(scores, [[curved, 0.125, 0.125]], atol=1e-5)


def test_calibrated_scores_reach_the_result_without_another_activation(tmp_path):
    described = metadata(calibrated(0), mean=(0.0,), std=(255.0,))
    files = {"curves.csv": "1,1,0\n0.5,1,0\n1,1,-1"}
    (tmp_path / "m.tflite").write_bytes(mean_colour(metadata=described, files=files))
    init(tmp_path, str(tmp_path / "m.tflite"), "classify", None)
    found = source_result(tmp_path, painted(tmp_path / "blue.png", background="blue"))
    np.testing.assert_allclose(found.scores, [0.5, 0.25, 0.5], atol=1e-5)


def test_a_detector_s_scores_are_calibrated_by_the_class_of_each_object():
    m = Lite()
    described = flatbuffer({3: [{3: [{}, {}, calibrated(0), {}]}]})
    content = m.content(ssd_outputs(m), described, {"curves.csv": "1,0,0\n0.8,1,0"})
    given = np.float32([[[0.9, 0.1], [0.1, 0.7], *[[0, 0]] * 3]])
    boxes = np.float32(np.arange(5).repeat(4).reshape(1, 5, 4) * [9, 9, 0, 0])
    _, classes, scores, count = on_onnx(tflite_to_onnx(content, "m"), boxes, given)
    assert (count[0], classes[0, :2].tolist()) == (2, [0, 1])
    np.testing.assert_allclose(scores[0, :2], [0.5, 0.8 / (1 + np.exp(-0.7))], atol=1e-5)


@pytest.mark.parametrize(
    ("files", "problem"),
    [
        ({"other.txt": ""}, "table of its score calibration is missing"),
        ({"curves.csv": "1,1,0\n1,1,0"}, "2 lines for 3 classes"),
        ({"curves.csv": "1,1\n1,1,0\n1,1,0"}, 'has the line "1,1"'),
    ],
)
def test_a_score_calibration_that_cannot_be_applied_is_refused(files, problem):
    with pytest.raises(TierwiseError, match=problem):
        tflite_to_onnx(mean_colour(metadata=metadata(calibrated(0)), files=files), "m")


def of_real(name):
    content = real_model(name).read_bytes()
    network = read_network(content)
    return read_metadata(
        network.metadata, attached_files(content), {t.name: t for t in network.outputs}, 0
    )


@pytest.mark.slow
def test_mediapipe_s_own_metadata_is_read():
    found = of_real("selfie_segmentation")
    assert (found["names"], found["input_mean"], found["input_std"]) == (["selfie"], [0], [255])
    assert found["mediapipe:segmenter"] == {"activation": "none"}
    assert found["output:activation_10"]["name"] == "segmentation_masks"


@pytest.mark.slow
def test_descriptions_that_are_out_of_order_are_dropped():
    """This file calls its 63 coordinates "handedness"."""
    assert not [key for key in of_real("hand_landmark_lite") if key.startswith("output:")]
