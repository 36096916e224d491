"""Pictures of people, and what MediaPipe's own Python package finds in them."""

import json
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from filelock import FileLock
from PIL import Image, ImageOps

from tests.support.real_models import mediapipe_python
from tierwise.assets import PHOTOS, cache_dir
from tierwise.build.cache.keys import hash_file
from tierwise.vision.tasks.boxes import iou, match

# OpenCV's samples, from Debian's opencv-doc.
SAMPLES = {
    "messi5.jpg": "1d570e49654e84c7a943918537bd9e5e1ef82920152e147c834006e235be97c9",
    "basketball1.png": "ba06f6701f7260998b430c39b6557f775497e6ce7b1a74f0b7ea6af371bf54a6",
}
GREY = (120, 125, 130)
# The most that points in metres may lie from MediaPipe's, on average.
WORLD_LIMITS = {"hands": 0.006, "pose": 0.04}

# It prints, for each picture, each subject's points in shares of the picture's sides.
ON_MEDIAPIPE = """
import json, sys
import mediapipe as mp, numpy as np
from PIL import Image

recipe, kind, *paths = sys.argv[1:]
is_still = kind == "stills"
solutions = mp.solutions

def described(found, world=None):
    points = [[p.x, p.y, p.visibility if recipe == "pose" else 1] for p in found.landmark]
    metres = world and [[p.x, p.y, p.z] for p in world.landmark]
    return {"points": points, "z": [p.z for p in found.landmark], "world": metres}

def selfie(found, path):
    np.save(path + ".npy", found.segmentation_mask)
    return []

def face(found, path):
    return [
        {
            "points": [[b.xmin, b.ymin, 1], [b.xmin + b.width, b.ymin + b.height, 1]],
            "keypoints": [[p.x, p.y] for p in one.location_data.relative_keypoints],
            "score": one.score[0],
        }
        for one in found.detections or () for b in [one.location_data.relative_bounding_box]
    ]

def meshes(found, path):
    return [described(one) for one in found.multi_face_landmarks or ()]

def hands(found, path):
    parts = found.multi_hand_landmarks, found.multi_hand_world_landmarks, found.multi_handedness
    return [
        {**described(hand, world), "side": side.label, "side_score": side.score}
        for hand, world, sides in zip(*(part or () for part in parts))
        for side in sides.classification
    ]

def pose(found, path):
    if not found.pose_landmarks:
        return []
    if is_still:
        np.save(path + ".npy", found.segmentation_mask)
    return [described(found.pose_landmarks, found.pose_world_landmarks)]

make, read = {
    "selfie": (lambda: solutions.selfie_segmentation.SelfieSegmentation(0), selfie),
    "face": (lambda: solutions.face_detection.FaceDetection(0.5, 0), face),
    "face-mesh": (lambda: solutions.face_mesh.FaceMesh(is_still, 4), meshes),
    "iris": (lambda: solutions.face_mesh.FaceMesh(is_still, 4, refine_landmarks=True), meshes),
    "hands": (lambda: solutions.hands.Hands(is_still, 4, 1), hands),
    "pose": (lambda: solutions.pose.Pose(is_still, 1, enable_segmentation=is_still), pose),
}[recipe]
with make() as solution:
    print(json.dumps([read(solution.process(np.asarray(Image.open(p))), p) for p in paths]))
"""


def sample(name):
    folder = cache_dir("people")
    with FileLock(folder / "lock"):
        if not (folder / name).is_file():
            with TemporaryDirectory() as scratch:
                unpack = "dpkg-deb --fsys-tarfile *.deb | tar x --wildcards '*examples/data/*'"
                script = f"apt-get download opencv-doc && {unpack}"
                subprocess.run(script, shell=True, cwd=scratch, check=True, timeout=280)
                for wanted in SAMPLES:
                    (folder / wanted).write_bytes(next(Path(scratch).rglob(wanted)).read_bytes())
    assert hash_file(folder / name) == SAMPLES[name], f"{name} is not the pinned file"
    return Image.open(folder / name).convert("RGB")


def subjects(recipe):
    """Two pictures, each of one subject."""
    astronaut = Image.open(PHOTOS / "astronaut.jpg").convert("RGB")
    if recipe == "hands":
        return [
            sample("messi5.jpg").resize((512, 512), box=(320, 125, 400, 205)),
            sample("basketball1.png").resize((512, 512), box=(80, 80, 240, 240)),
        ]
    if recipe == "pose":
        return [sample("messi5.jpg").crop((50, 0, 470, 342)), astronaut]
    photographer = Image.open(PHOTOS / "camera.jpg").convert("RGB")
    heads = [(astronaut, (0.18, 0, 0.72, 0.54)), (photographer, (0.2, 0.06, 0.65, 0.51))]
    return [
        one.resize((512, 512), box=np.multiply(box, one.size * 2).tolist()) for one, box in heads
    ]


def scenes(recipe):
    """Upright, turned, mirrored, small and several subjects, and none."""
    first, second = subjects(recipe)

    def on_grey(size, *placed):
        canvas = Image.new("RGB", size, GREY)
        for picture, place in placed:
            canvas.paste(picture, place)
        return canvas

    return {
        "upright": first,
        "another": second,
        "turned": first.rotate(25, Image.Resampling.BICUBIC, fillcolor=GREY),
        "mirrored": ImageOps.mirror(first),
        "small": on_grey((800, 600), (ImageOps.contain(first, (400, 400)), (330, 170))),
        "several": on_grey(
            (2 * first.width, first.height),
            (first, (0, 0)),
            (ImageOps.mirror(first), (first.width, 0)),
        ),
        "none": Image.open(PHOTOS / "bricks.jpg").convert("RGB"),
    }


def mediapipe_answers(recipe, kind, paths):
    """`kind` is "stills", or "video" for the frames of one film at 30 frames a second."""
    command = [mediapipe_python(), "-I", "-c", ON_MEDIAPIPE, recipe, kind, *paths]
    return json.loads(subprocess.check_output(command, timeout=200, stderr=subprocess.DEVNULL))


def save_with_answers(recipe, folder):
    """Each scene as a PNG, and `mediapipe.json`."""
    paths = {name: folder / f"{name}.png" for name in scenes(recipe)}
    for name, picture in scenes(recipe).items():
        picture.save(paths[name])
    answers = mediapipe_answers(recipe, "stills", paths.values())
    (folder / "mediapipe.json").write_text(json.dumps(dict(zip(paths, answers, strict=True))))


def matte_iou(mask, picture):
    theirs = np.load(f"{picture}.npy") > 0.5
    # As a page draws it: scaled smoothly.
    scaled = Image.fromarray(mask.data.astype(np.uint8)).resize(
        theirs.shape[::-1], Image.Resampling.BILINEAR
    )
    ours = np.asarray(scaled) > 127
    either = (ours | theirs).sum()
    return (ours & theirs).sum() / either if either > theirs.size / 1000 else 1


def paired(found, answers, picture):
    """For each of MediaPipe's subjects: our row, its points in pixels, their visibility, and all
    that MediaPipe said of it."""
    size = Image.open(picture).size
    points = [np.array(one["points"]) * (*size, 1) for one in answers]
    boxes = np.array([[*one.min(0)[:2], *one.max(0)[:2]] for one in points]).reshape(-1, 4)
    rows = dict(match(iou(boxes.clip(0, size * 2), found.xyxy), 0.3))
    assert len(rows) == len(answers), f"{picture.name}: a subject of MediaPipe's was not found"
    return [(rows[i], one[:, :2], one[:, 2], answers[i]) for i, one in enumerate(points)]


def distance(ours, theirs, visible):
    """The mean, as a share of the diagonal of their box."""
    diagonal = np.linalg.norm(np.ptp(theirs[visible], axis=0))
    return np.linalg.norm(ours - theirs, axis=1)[visible].mean() / diagonal
