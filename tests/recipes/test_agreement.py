"""Each recipe, as `init` writes it, in Chromium, against MediaPipe's own Python package."""

import json
import sys
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from tests.support.hosting import NO_GPU, OPTIMISING
from tests.support.people import WORLD_LIMITS, distance, matte_iou, paired
from tests.support.projects import release_of
from tierwise.formats.config import Layers
from tierwise.native.runtime.host import HostPipeline
from tierwise.vision.input.pillow import open_image
from tierwise.vision.tasks import TASKS
from tierwise.vision.tasks.boxes import iou

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.version_info >= (3, 13), reason="MediaPipe 0.10.14 has no wheel"),
]
IRIS_CENTRES = [468, 473]


@pytest.fixture(params=["compiled", "wasm"])
def answers(recipe, host, request):
    """For each scene: its name, its file, our result as a page gets it, and MediaPipe's."""

    def get(name):
        folder = recipe(name)
        best = next(v for v in release_of(folder / "dist").variants if request.param in v.backends)
        agent = host(folder / "dist", NO_GPU + OPTIMISING).start(
            variant=best.id, backends=[request.param]
        )
        assert agent.evaluate("() => agent.plan.backend") == request.param
        theirs = json.loads((folder / "scenes/mediapipe.json").read_text())
        for scene, subjects in theirs.items():
            picture = folder / "scenes" / f"{scene}.png"
            assert name == "selfie" or bool(subjects) == (scene != "none"), scene
            yield scene, picture, agent.infer(picture), subjects

    return get


def test_the_selfie_matte(answers):
    ious = {
        scene: matte_iou(TASKS["segment"].from_plain(ours), picture)
        for scene, picture, ours, _ in answers("selfie")
    }
    print(f"selfie: IoU {min(ious.values()):.4f} or more")
    assert min(ious.values()) >= 0.97, ious


def test_faces(answers):
    ious = []
    for scene, picture, ours, theirs in answers("face"):
        found = TASKS["detect"].from_plain(ours)
        assert [len(p["keypoints"]) for p in ours["predictions"]] == [6] * len(theirs), scene
        for row, corners, _, _ in paired(found, theirs, picture):
            ious.append(iou(found.xyxy[[row]], corners.reshape(1, 4)).item())
    print(f"face: IoU {min(ious):.4f} or more")
    assert min(ious) >= 0.9


@pytest.mark.parametrize(
    ("name", "points", "limit"),
    [("face-mesh", 468, 0.01), ("iris", 478, 0.01), ("hands", 21, 0.02), ("pose", 33, 0.02)],
)
def test_landmarks(answers, name, points, limit):
    distances, metres = [], []
    for scene, picture, ours, theirs in answers(name):
        predictions, found = ours["predictions"], TASKS["detect"].from_plain(ours)
        count = 2 if scene == "several" else len(theirs)  # MediaPipe's pose takes one person
        assert [len(p["keypoints"]) for p in predictions] == [points] * count, scene
        for row, xy, visibility, said in paired(found, theirs, picture):
            distances.append(distance(found.keypoints.xy[row], xy, visibility > 0.5))
            if side := said.get("side"):  # MediaPipe names it as in a mirror
                assert predictions[row]["label"] == {"Left": "right", "Right": "left"}[side]
                assert predictions[row]["labelScore"] == pytest.approx(said["side_score"], abs=0.02)
            if name == "iris":
                apart = np.linalg.norm(found.keypoints.xy[row] - xy, axis=1)[IRIS_CENTRES]
                print(f"{scene}: iris centres {apart.max():.2f} px")
                assert apart.max() < 1
                z = np.multiply(said["z"], Image.open(picture).width)
                ours = [p["z"] for p in predictions[row]["keypoints"]]
                np.testing.assert_allclose(ours[468:], z[468:], atol=0.02 * np.ptp(z))
            if said["world"]:
                world = [[p[axis] for axis in "xyz"] for p in predictions[row]["worldKeypoints"]]
                metres.append(np.linalg.norm(np.subtract(world, said["world"]), axis=1).mean())
            if name == "pose":
                assert np.abs(found.keypoints.scores[row] - visibility).mean() < 0.005
    print(f"{name}: {100 * max(distances):.2f}% or less")
    assert max(distances) < limit
    if name in WORLD_LIMITS:
        print(f"{name}: {1000 * np.mean(metres):.1f} mm on average")
        assert np.mean(metres) < WORLD_LIMITS[name]


def test_a_poses_mask(recipe):
    """On the host, where asking for it needs no second build."""
    folder = recipe("pose")
    release = release_of(folder / "dist")
    best = release.variants[0]
    body = release.models[key := best.by_stage["body"].model]
    asking = replace(body, output=replace(body.output, mask="Identity_2"))
    host = HostPipeline.of(
        folder / "dist", replace(release, models=release.models | {key: asking}), best
    )
    ious, config = [], Layers((release.config,)).resolve()
    for scene, theirs in json.loads((folder / "scenes/mediapipe.json").read_text()).items():
        picture = folder / "scenes" / f"{scene}.png"
        found = host(open_image(picture), config)["model"]
        for row, *_ in paired(found, theirs, picture):
            right = np.load(f"{picture}.npy") > 0.5
            pixels = np.dstack(np.indices(right.shape)[::-1]) + 0.5
            ours = found.masks.covers(row, pixels)
            ious.append((ours & right).sum() / (ours | right).sum())
    print(f"pose: mask IoU {np.round(ious, 3)}")
    assert len(ious) == 6 and min(ious) >= 0.95
