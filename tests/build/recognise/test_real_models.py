"""Makers' models, as `init` reads them unaided, against their makers' own runtime."""

import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from ci.source_results import source_result
from tests.support.real_models import mediapipe_python, real_model
from tests.support.tflite_models import on_litert
from tierwise.assets import PHOTOS
from tierwise.build.project import load_project
from tierwise.build.scaffold import init
from tierwise.errors import TierwiseError

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.version_info >= (3, 13), reason="MediaPipe 0.10.14 has no wheel"),
]

# Each of MediaPipe's own subgraphs, on a whole picture. It prints shares of the picture's sides.
ON_MEDIAPIPE = """
import json, sys
import mediapipe as mp, numpy as np
from mediapipe.framework.formats import rect_pb2
from mediapipe.python.solution_base import SolutionBase
from PIL import Image

def run(path, calculator, outputs, roi="", attention=False):
    streams = "".join(f'output_stream: "{tag}:{name}" ' for name, tag in outputs.items())
    inputs = {"image": np.asarray(Image.open(path))}
    if roi:
        inputs["roi"] = rect_pb2.NormalizedRect(x_center=0.5, y_center=0.5, width=1, height=1)
    text = "".join(f'input_stream: "{name}" ' for name in inputs)
    text += "".join(f'output_stream: "{name}" ' for name in outputs)
    if attention:
        text += 'input_side_packet: "attention" '
        streams += 'input_side_packet: "WITH_ATTENTION:attention"'
    text += f'node {{ calculator: "{calculator}" input_stream: "IMAGE:image" {roi} {streams} }}'
    from google.protobuf import text_format
    from mediapipe.framework.calculator_pb2 import CalculatorGraphConfig
    with SolutionBase(graph_config=text_format.Parse(text, CalculatorGraphConfig()), side_inputs={"attention": True} if attention else None) as graph:
        return graph.process(inputs)

def boxes(found):
    return [
        [d.score[0], b.xmin, b.ymin, b.xmin + b.width, b.ymin + b.height]
        + [value for p in d.location_data.relative_keypoints for value in (p.x, p.y)]
        for d in found or () for b in [d.location_data.relative_bounding_box]
    ]

def points(found):
    return [[p.x, p.y] for p in found.landmark]

folder, answers, roi = sys.argv[1], {}, 'input_stream: "ROI:roi"'
for index, side in enumerate((128, 192)):
    detector = mp.solutions.face_detection.FaceDetection(0.5, index)
    answers[side] = boxes(detector.process(np.asarray(Image.open(f"{folder}/{side}.png"))).detections)
answers[224] = boxes(run(f"{folder}/224.png", "PoseDetectionCpu", {"found": "DETECTIONS"}).found)
wide = np.asarray(Image.open(f"{folder}/480.png"))
answers["face_landmark"] = points(run(f"{folder}/face.png", "FaceLandmarkCpu", {"found": "LANDMARKS"}, roi).found)
answers["attention"] = points(run(f"{folder}/face.png", "FaceLandmarkCpu", {"found": "LANDMARKS"}, roi, True).found)
answers["pose_landmark"] = points(run(f"{folder}/body.png", "PoseLandmarkByRoiCpu", {"found": "LANDMARKS"}, roi).found)
matte = mp.solutions.selfie_segmentation.SelfieSegmentation(0).process(wide).segmentation_mask
np.save(f"{folder}/matte.npy", matte)
print(json.dumps(answers))
"""


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    folder, photo = tmp_path_factory.mktemp("pictures"), Image.open(PHOTOS / "astronaut.jpg")
    # At a model's own width nothing is resampled, which MediaPipe does half a pixel off centre.
    crops = {side: ((side, side * 3 // 4), (0, 0, 0.8, 0.6)) for side in (128, 192, 224, 480)}
    crops |= {"face": ((192, 192), (0.29, 0.08, 0.59, 0.38)), "body": ((256, 256), (0, 0, 1, 1))}
    for name, (size, box) in crops.items():
        photo.convert("RGB").resize(size, box=np.multiply(box, photo.size * 2).tolist()).save(
            folder / f"{name}.png"
        )
    return folder


@pytest.fixture(scope="module")
def theirs(pictures):
    command = [mediapipe_python(), "-I", "-c", ON_MEDIAPIPE, pictures]
    return json.loads(subprocess.check_output(command, timeout=200))


def ours(folder, name, picture, **options):
    init(folder, str(real_model(name)), None, None, **options)
    return source_result(folder, picture)


@pytest.mark.parametrize(
    ("name", "side"),
    [
        ("face_detection_short_range", 128),
        ("face_detection_full_range_sparse", 192),
        ("pose_detection", 224),
    ],
)
def test_a_detector_finds_what_mediapipe_finds(tmp_path, pictures, theirs, name, side):
    found, [[score, *shares]] = ours(tmp_path, name, pictures / f"{side}.png"), theirs[str(side)]
    assert found.scores.tolist() == pytest.approx([score], abs=0.002)
    points = np.vstack([found.xyxy.reshape(2, 2), found.keypoints.xy[0]])
    np.testing.assert_allclose(points, np.reshape(shares, (-1, 2)) * (side, side * 0.75), atol=0.05)


def test_the_face_mesh_lies_where_mediapipes_does(tmp_path, pictures, theirs):
    found = ours(tmp_path, "face_landmark", pictures / "face.png")
    np.testing.assert_allclose(
        found.keypoints.xy[0], np.multiply(theirs["face_landmark"], 192), atol=0.01
    )


def test_a_pose_lies_where_mediapipes_does(tmp_path, pictures, theirs):
    found = ours(tmp_path, "pose_landmark_full", pictures / "body.png")
    np.testing.assert_allclose(
        found.keypoints.xy[0], np.multiply(theirs["pose_landmark"], 256), atol=0.05
    )
    assert "# Not read: Identity_2 (a matte" in (tmp_path / "tierwise.toml").read_text()


def test_the_mesh_with_attention_has_mediapipes_irises(tmp_path, pictures, theirs):
    found = ours(tmp_path, "face_landmark_with_attention", pictures / "face.png")
    np.testing.assert_allclose(
        found.keypoints.xy[0], np.multiply(theirs["attention"], 192), atol=0.05
    )


def test_the_iris_model_gives_its_two_vectors_as_points(tmp_path, pictures, theirs):
    """MediaPipe's package cannot run it, but its mesh with attention finds the same iris."""
    centre = np.multiply(theirs["attention"][473], 192)
    face = Image.open(pictures / "face.png")
    eye = face.resize((64, 64), box=np.add(np.tile(centre, 2), (-28, -36, 36, 28)).tolist())
    eye.save(tmp_path / "eye.png")
    points = ours(tmp_path, "iris_landmark", tmp_path / "eye.png").keypoints
    vectors = on_litert(real_model("iris_landmark").read_bytes(), np.float32(eye)[None] / 255)
    found = np.column_stack([points.xy[0], points.z[0]])
    np.testing.assert_allclose(found, np.hstack(vectors).reshape(76, 3), atol=0.01)
    np.testing.assert_allclose(points.xy[0, 71], (28, 36), atol=2)


def test_the_selfie_matte_is_mediapipes(tmp_path, pictures, theirs):
    matte = ours(tmp_path, "selfie_segmentation", pictures / "480.png")
    a = matte.at(np.stack(np.meshgrid(np.arange(480), np.arange(360)), -1) + 0.5) > 127
    b = np.load(pictures / "matte.npy") > 0.5
    assert (a & b).sum() / (a | b).sum() > 0.95


def test_a_hands_side_is_not_that_of_its_mirror_image(tmp_path):
    """A right hand, in a picture that is not mirrored, is class 0. The file calls that Left."""
    init(tmp_path, str(real_model("hand_landmark_lite")), None, None)
    assert load_project(tmp_path).model.spec(tmp_path).labels == ("right", "left")


@pytest.mark.parametrize(
    ("model", "world"), [("hand_landmark_lite", "Identity_3"), ("pose_landmark_full", "Identity_4")]
)
def test_the_output_in_metres_is_found(tmp_path, model, world):
    init(tmp_path, str(real_model(model)), None, None)
    assert load_project(tmp_path).model.spec(tmp_path).output.world == world


def test_a_model_of_no_known_family_is_not_taken_for_a_classifier(tmp_path):
    with pytest.raises(TierwiseError, match="--reading NAME"):
        init(tmp_path, str(real_model("hand_recrop")), None, None)


def test_a_text_recogniser_reads_a_line(tmp_path):
    line = Image.new("RGB", (200, 48), "white")
    ImageDraw.Draw(line).text((6, 4), "Tierwise 42", "black", ImageFont.load_default(32))
    line.save(tmp_path / "line.png")
    found = ours(tmp_path, "ch_PP-OCRv4_rec_infer", tmp_path / "line.png")
    assert found.text == "Tierwise 42"
