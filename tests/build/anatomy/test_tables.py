import pytest
import tomlkit

from tests.support.anatomy import anatomy_of
from tierwise.build.builder import build
from tierwise.errors import TierwiseError

LEG = {"keypoints": 3, "keypoint_names": ["hip", "knee", "ankle"]}
MODEL = {"source": "absent.onnx", "sizes": [32], "task": "detect"}
DETECTOR = {**MODEL, "output": {"layout": "yolov8", **LEG}}
LANDMARKS = {**MODEL, "output": {"layout": "landmarks", **LEG}, "crop": {}}
KNEE = {"knee": {"angle": ["hip", "knee", "ankle"]}}


def measure(**keys):
    return {"model": {**DETECTOR, "measures": {**KNEE, "x": keys}}}


def rule(**keys):
    return {"model": {**DETECTOR, "measures": KNEE}, "config": {"rules": {"r": keys}}}


@pytest.mark.parametrize(
    ("project", "message"),
    [
        (measure(angle=["hip", "kne", "ankle"]), r'\[model\] measures.x .* Did you mean "knee"'),
        (measure(angle=["hip", "knee"]), "angle needs 3 or 4 keypoints"),
        (measure(angle=["hip", "hip", "knee"]), "from a keypoint to itself"),
        (measure(distance=[0, 3]), "a number from 0 to 2"),
        (measure(distance=[0, []]), "distance needs 2 keypoints"),
        (measure(distance=[0, 1], tilt=[0, 1]), "exactly one of"),
        (measure(tilt=[0, 1], per=[0, 1]), "per divides a distance"),
        (measure(distance=[0, 1], space="world"), 'does not give. Use "xy"'),
        (measure(angel=[0, 1, 2]), 'Did you mean "model.measures.x.angle"'),
        (measure(largest=["kne"]), 'Did you mean "knee"'),
        (measure(largest=["x"]), "no measure above it"),
        ({"model": {**DETECTOR, "skeleton": {"leg": [0, [1, 2]]}}}, "a list of such lists"),
        ({"model": {**DETECTOR, "gestures": {"kick": {"above": {"x": 1}}}}}, "Declare it"),
        ({"model": {**DETECTOR, "gestures": {"kick": {}}}}, "needs below or above"),
        ({"model": {**DETECTOR, "gesture_pictures": "absent"}}, "absent, which is no folder"),
        ({"model": {**DETECTOR, "gesture_pictures": "."}}, "a folder each"),
        ({"model": {**DETECTOR, "head": {"hip": [0, 1]}}}, "needs x, y and z"),
        ({"model": {**DETECTOR, "head": {"hip": [0, 1, 2], "1": [1, 1, 0]}}}, "head is flat"),
        ({"model": {**MODEL, "measures": KNEE}}, "the model gives none"),
        ({**rule(when="count", at_least=1), "stages": {"a": LANDMARKS}}, r"to \[stages.a\]"),
        (
            {"model": DETECTOR, "stages": {"a": {**DETECTOR, "crop": {}, "measures": KNEE}}},
            r"\[stages.a\] measures works only on a stage that sees the whole frame",
        ),
        ({"model": DETECTOR, "more_models": [{**MODEL, "measures": KNEE}]}, "Move that"),
        (rule(when="measure", below={"kne": 90}), 'Did you mean "knee"'),
        (rule(when="measure", below={"knee": 90}, until={"knee": 180}), "no angle passes"),
        (
            {
                **rule(when="measure", below={"knee": 90}),
                "model": DETECTOR,
                "stages": {"a": {**DETECTOR, "measures": KNEE}},
            },
            'Set stage = "a" in the rule',
        ),
        (rule(when="gesture", gesture="kick"), "Declare gestures"),
        (rule(when="count", at_least=1, stage="modle"), 'Did you mean "model"'),
    ],
)
def test_a_wrong_declaration_is_refused_before_any_model_is_read(tmp_path, project, message):
    (tmp_path / "tierwise.toml").write_text(tomlkit.dumps(project))
    with pytest.raises(TierwiseError, match=message):
        build(tmp_path)


def test_a_group_has_its_points_its_bones_and_the_side_in_its_name():
    skeleton = anatomy_of("pose").skeleton
    leg = {"points": [23, 25, 27], "bones": [[23, 25], [25, 27]], "side": "left"}
    assert (skeleton["left_leg"], skeleton["torso"]["side"]) == (leg, None)
    assert [9, 10] in skeleton["face"]["bones"] and [8, 9] not in skeleton["face"]["bones"]
