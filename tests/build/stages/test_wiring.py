import pytest
import tomlkit

from tierwise.build.builder import build
from tierwise.errors import TierwiseError

EYES = {"keypoints": 2, "keypoint_names": ["left_eye", "right_eye"], "keypoint_values": ["x", "y"]}
DETECTOR = {"task": "detect", "labels": ["dog", "cat"], "output": {"layout": "yolov8", **EYES}}
MESH = {"task": "detect", "output": {"layout": "landmarks", "scores": "s", **EYES}, "crop": {}}


@pytest.mark.parametrize(
    ("stages", "message"),
    [
        ({"a": {"crop": {"of": "modle"}}}, 'no stage. Did you mean "model"'),
        ({"a": {"crop": {"of": "b"}}, "b": {"crop": {"of": "a"}}}, "crops its own results"),
        ({"a": {}, "b": {"crop": {"of": "a"}}}, "task classify finds no objects"),
        ({"a": {"crop": {"label": "dgo"}}}, 'Did you mean "dog"'),
        ({"a": {"crop": {"turn": ["left_eye", "rigth_eye"]}}}, 'Did you mean "right_eye"'),
        ({"a": {"crop": {"turn": [0, 2]}}}, "a number from 0 to 1"),
        ({"a": {"crop": {"turn": [0]}}}, "two different keypoints"),
        ({"a": {"crop": {"sqare": True}}}, 'Did you mean "stages.a.crop.square"'),
        ({"a": {"crop": {"at_most": 1001}}}, "must be 1 to 1000"),
        ({"a": MESH, "b": MESH}, 'Set crop.of = "a"'),
        ({"a": {"track": {}}}, "Give it a crop"),
        ({"a": {"crop": {}, "track": {}}}, "no keypoints to give"),
        (
            {"a": {**MESH, "track": {}, "output": {"layout": "landmarks", **EYES}}},
            "when its subject has gone",
        ),
        ({"model": {}}, "cannot be named"),
        ({"a b": {}}, "cannot be named"),
        ({f"s{n}": {} for n in range(8)}, "8 stages at most"),
    ],
)
def test_stages_that_do_not_fit_are_refused_before_any_model_is_read(tmp_path, stages, message):
    def complete(keys):
        return {"source": "absent.onnx", "sizes": [32], **keys}

    project = {"model": complete(DETECTOR), "stages": {n: complete(s) for n, s in stages.items()}}
    (tmp_path / "tierwise.toml").write_text(tomlkit.dumps(project))
    with pytest.raises(TierwiseError, match=message):
        build(tmp_path)
