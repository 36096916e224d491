"""Made-up hands and bodies whose angles are known, and a recipe's reading of them."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from tierwise import Detections, Keypoints
from tierwise.build.anatomy.tables import declarations
from tierwise.build.project import load_project
from tierwise.build.recipes import init_recipe
from tierwise.build.stages.wiring import wiring_of
from tierwise.formats.stages import FIRST_STAGE

# In metres, with the fingers up and the palm towards the camera.
KNUCKLES = [(0.025, -0.090, 0), (0.003, -0.093, 0), (-0.016, -0.087, 0), (-0.034, -0.076, 0)]
BONES = [(0.038, 0.023, 0.021), (0.042, 0.027, 0.022), (0.039, 0.025, 0.022), (0.03, 0.019, 0.02)]
# The bend of a finger's three joints, in degrees.
FINGERS = {"|": (5, 5, 3), "(": (22, 32, 16), "o": (62, 85, 45), "p": (42, 52, 25)}
THUMB_BASE = [(0.025, -0.02, -0.005), (0.047, -0.042, -0.012)]
THUMBS = {
    "out": [(0.074, -0.057, -0.014), (0.099, -0.067, -0.014)],
    "loose": [(0.056, -0.068, -0.025), (0.055, -0.092, -0.037)],
    "in": [(0.036, -0.063, -0.033), (0.011, -0.074, -0.042)],
    "pinching": [(0.043, -0.069, -0.039), (0.03, -0.094, -0.06)],
}


def hand(fingers, thumb):
    points = [(0, 0, 0), *THUMB_BASE, *THUMBS[thumb]]
    for knuckle, bones, finger in zip(KNUCKLES, BONES, fingers, strict=True):
        bends = np.radians(np.cumsum(FINGERS[finger]))
        steps = np.array([0 * bends, -np.cos(bends), -np.sin(bends)]).T * np.array(bones)[:, None]
        points += [knuckle, *(knuckle + steps.cumsum(0))]
    return np.array(points)


def body(left_knee, right_knee):
    """It faces the camera, so its knees look straight in the picture however they are bent."""
    points = np.linspace((-0.1, -0.7, 0), (0.1, -0.2, 0), 33)
    for hip, x, knee in ((23, 0.1, left_knee), (24, -0.1, right_knee)):
        down, forward = 0.4 * np.sin(np.radians(knee / 2)), 0.4 * np.cos(np.radians(knee / 2))
        points[hip : hip + 5 : 2] = (x, 0, 0), (x, down, -forward), (x, 2 * down, 0)
    return points


def turned(points, clockwise=0, about_the_vertical=0):
    (c, cv), (s, sv) = (f(np.radians([clockwise, about_the_vertical])) for f in (np.cos, np.sin))
    return points @ [[cv, 0, sv], [0, 1, 0], [-sv, 0, cv]] @ [[c, s, 0], [-s, c, 0], [0, 0, 1]]


def seen(*subjects, scores=None):
    """Side by side, as a landmark stage would give them."""
    world = np.array(subjects, np.float32)
    pixels = world * np.float32(150 / np.ptp(world, axis=1).max())
    pixels[..., :2] += [[(100 + 220 * row, 240)] for row in range(len(world))]
    xy, count = pixels[..., :2], len(world)
    points = Keypoints(xy, scores, pixels[..., 2], world=world)
    boxes = np.hstack([xy.min(1), xy.max(1)])
    return Detections(boxes, np.ones(count), np.zeros(count, int), ("one",), keypoints=points)


def declared_in(folder):
    project = load_project(folder)
    entries = {FIRST_STAGE: project.model, **project.stages}
    models = {name: entry.spec(folder) for name, entry in entries.items()}
    return declarations(project, wiring_of(project, models), models)[FIRST_STAGE]


@cache
def anatomy_of(recipe):
    with TemporaryDirectory() as folder:
        init_recipe(Path(folder), recipe)
        return declared_in(Path(folder)).anatomy()
