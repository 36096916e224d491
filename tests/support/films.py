"""Moving pictures of people, and what a recipe and MediaPipe's own Python package find in them."""

import math
from functools import cache
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageOps
from scipy.interpolate import griddata
from scipy.spatial.transform import Rotation

from tests.support.people import GREY, mediapipe_answers, sample, subjects
from tests.support.projects import release_of
from tierwise.formats.config import Layers
from tierwise.native.runtime.host import HostPipeline
from tierwise.vision.decide.decider import Decider
from tierwise.vision.decide.hooks import Script
from tierwise.vision.input.pillow import PillowFrame
from tierwise.vision.pipeline.continuity import FULL_EFFORT

SIZE, FRAME_MS = (640, 480), 1000 / 30
OUTLINES = {
    "messi5.jpg": (
        (66, 86, 104, 90, 160, 116, 186, 112, 190, 72, 232, 58, 252, 84, 246, 112, 284, 124),
        (330, 152, 366, 158, 362, 180, 328, 172, 282, 150, 272, 210, 316, 226, 352, 242, 412, 262),
        (444, 270, 440, 292, 400, 276, 330, 262, 300, 260, 268, 266, 236, 282, 268, 312, 298, 322),
        (294, 338, 238, 336, 204, 290, 206, 262, 220, 236, 186, 164, 154, 138, 68, 102),
    ),
    "basketball1.png": (
        (56, 92, 76, 76, 102, 86, 104, 128, 150, 140, 168, 140, 162, 166, 146, 176, 146, 216),
        (124, 212, 124, 286, 134, 360, 132, 444, 156, 462, 150, 474, 106, 470, 92, 340, 78, 450),
        (78, 478, 42, 478, 42, 296, 40, 200, 34, 158, 62, 136),
    ),
}


@cache
def cut_out(name, height):
    """A whole person, with no background."""
    picture, outline = sample(name), [value for part in OUTLINES[name] for value in part]
    matte = Image.new("L", picture.size)
    ImageDraw.Draw(matte).polygon(outline, 255)
    picture.putalpha(matte.filter(ImageFilter.GaussianBlur(1)))
    return ImageOps.contain(picture.crop(matte.getbbox()), (10 * height, height))


@cache
def subject(recipe):
    return ImageOps.contain(subjects(recipe)[0], (440, 380)).convert("RGBA")


def staged(*placed):
    """Each is a picture and the x of its middle. A later one stands in front."""
    frame = Image.new("RGB", SIZE, GREY)
    for picture, x in placed:
        corner = round(x - picture.width / 2), (SIZE[1] - picture.height) // 2
        frame.paste(picture, corner, picture)
    return frame


def swaying(recipe, step):
    """One subject, who moves and tilts, and is back at the start after 60 steps."""
    phase = math.sin(step / 60 * 2 * math.pi)
    return staged((subject(recipe).rotate(8 * phase, Image.Resampling.BICUBIC), 320 + 80 * phase))


def on_mediapipe(recipe, film):
    with TemporaryDirectory() as folder:
        paths = [f"{folder}/{step}.bmp" for step in range(len(film))]
        for picture, path in zip(film, paths, strict=True):
            picture.save(path)
        return mediapipe_answers(recipe, "video", paths)


class Viewer:
    """Watches frames as the agent does, with a recipe's best models, on this machine's CPU."""

    def __init__(self, folder, frame_ms=FRAME_MS, **config):
        release = release_of(folder / "dist")
        self.host = HostPipeline.of(folder / "dist", release, release.variants[0])
        self.config = Layers((release.config,)).add(config, "a test").resolve()
        self._decider = Decider(Script(), print, release.anatomy)
        self._scenes, self._continuity = self._decider.new_scenes(is_video=True), None
        self._frame_ms, self._now_ms, self.events = frame_ms, 0, []

    def cut(self):
        """The next picture does not follow from the last."""
        self._continuity = None

    def see(self, picture, effort=FULL_EFFORT):
        self._now_ms += self._frame_ms
        frame = PillowFrame(picture, self._now_ms)
        self.found = self.host(frame, self.config, self._continuity, effort)
        self._continuity = self.host.last.continuity
        results, events = self._decider.decide(self._scenes, self.found, frame, self.config)
        self.events += events
        return results["model"]


def turned_heads(picture, mesh, own, poses):
    """Draws the head at each (yaw, pitch, roll). It is wrapped on `mesh`, its points with their
    depth, in which it has the pose `own`."""

    def rotation(angles):
        return Rotation.from_euler("YXZ", np.multiply(angles, (-1, -1, 1)), degrees=True)

    middle, around = mesh.mean(0), np.linspace(0, 2 * np.pi, 24, endpoint=False)
    hair = np.column_stack([np.cos(around), np.sin(around)]) * np.ptp(mesh[:, :2], axis=0) * 0.8
    shape = np.vstack([mesh, np.column_stack([middle[:2] + hair, np.full(24, mesh[:, 2].max())])])
    low, high = shape[:, :2].min(0).clip(0), shape[:, :2].max(0)
    xy = np.mgrid[low[0] : high[0] : 0.5, low[1] : high[1] : 0.5].reshape(2, -1).T
    surface = np.column_stack([xy, griddata(shape[:, :2], shape[:, 2], xy)])
    surface = surface[~np.isnan(surface[:, 2])]
    colours = np.asarray(picture)[surface[:, 1].astype(int), surface[:, 0].astype(int)]
    for pose in poses:
        x, y, z = (rotation(pose) * rotation(own).inv()).apply(surface - middle).T
        frame, order = np.full((512, 512, 3), GREY, np.uint8), np.argsort(-z)
        frame[(y[order] + 256).astype(int), (x[order] + 256).astype(int)] = colours[order]
        yield Image.fromarray(frame)


def with_eyes_shut(picture, mesh, eyes):
    """Paints each eye over with the skin under it, and adds a line of lashes. `eyes` has the numbers
    of the points around each."""
    shut = picture.copy()
    for eye in (mesh[points] for points in eyes):
        centre, width = eye.mean(0), float(np.ptp(eye[:, 0]))
        skin = picture.getpixel((int(centre[0]), int(centre[1] + 0.7 * width)))
        lid = Image.new("L", picture.size)
        ImageDraw.Draw(lid).polygon((centre + (eye - centre) * (1.3, 2)).ravel().tolist(), 255)
        shut.paste(skin, mask=lid.filter(ImageFilter.GaussianBlur(width / 20)))
        lashes = np.vstack([eye[8:], eye[:1]]).ravel().tolist()
        ImageDraw.Draw(shut).line(lashes, (50, 30, 25), round(width / 10))
    return shut
