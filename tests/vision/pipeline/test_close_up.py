"""Close-ups of a white figure, by a model that takes whatever is bright for a person."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from tierwise.formats.model import ModelSpec, OutputSpec
from tierwise.formats.model_input import InputSpec
from tierwise.formats.settings import Camera, VisionSettings
from tierwise.native.runtime.host import to_the_end
from tierwise.vision.decide.hooks import Script
from tierwise.vision.input.order import made
from tierwise.vision.input.pillow import PillowFrame
from tierwise.vision.pipeline.passage import Passage
from tierwise.vision.pipeline.pipeline import Pipeline, Wiring
from tierwise.vision.pipeline.runner import Runner
from tierwise.vision.stage import Stage

RUN_MS = 10
HOOK = "import tierwise\n@tierwise.preprocess\ndef scaled(pixels): return pixels / 255"
PIXELS = np.dstack(np.meshgrid(np.arange(640), np.arange(360))) + 0.5


def looked_at(*boxes, camera=None, resize="stretch", budget_ms=math.inf, script="", shade="white"):
    """The matte, the picture, and the inputs that the model got."""
    image, inputs = Image.new("RGB", (640, 360)), []
    for box in boxes:
        ImageDraw.Draw(image).rectangle(box, shade)
        ImageDraw.Draw(image).rectangle((*box[:2], box[0] + 9, box[1] + 9), "red")

    async def run(_, feeds):
        inputs.append(made(feeds)["x"])
        return {"y": inputs[-1][..., :1]}

    pixels = InputSpec("x", "NHWC", resize=resize, padding=0, interpolation="linear")
    model = ModelSpec("segment", pixels, OutputSpec("y", "none", "matte"))
    pipeline = Pipeline(Wiring({}), {"model": Stage(model, 128, 128, Script(script))})
    runner = Runner(run, lambda: RUN_MS * len(inputs), VisionSettings(camera=camera or Camera()))
    passage = Passage(pipeline, PillowFrame(image), runner, budget_ms=budget_ms)
    passage.takes_close_ups = True
    return to_the_end(passage.results())["model"], np.asarray(image)[..., 0] > 0, inputs


@given(
    st.integers(330, 600),
    st.integers(0, 300),
    st.sampled_from([0, 90, 180, 270]),
    st.booleans(),
    st.sampled_from(["stretch", "letterbox"]),
)
def test_it_lies_on_the_figure_within_the_region_and_is_turned_as_the_frame_is(
    x, y, rotation, mirror, resize
):
    camera = Camera(region=(0.5, 0, 0.5, 1), rotation=rotation, mirror=mirror)
    figure, outside = (x, y, x + 39, y + 59), (250, 0, 315, 359)
    matte, is_bright, inputs = looked_at(figure, outside, camera=camera, resize=resize)
    is_shown, is_bright[:, :320] = matte.close_up.at(PIXELS, outside=0) > 127, False
    assert (is_shown & is_bright).sum() / (is_shown | is_bright).sum() > 0.9

    def to_red_corner(pixels):
        red, green = pixels[0, ..., :2].transpose(2, 0, 1) > 0.5
        return np.sign(np.argwhere(red & ~green).mean(0) - np.argwhere(red).mean(0)).tolist()

    assert to_red_corner(inputs[0]) == to_red_corner(inputs[1])


@pytest.mark.parametrize(
    ("boxes", "options"),
    [
        ([], {}),
        ([(200, 0, 440, 359)], {}),
        ([(20, 300, 50, 359), (590, 300, 620, 359)], {}),
        ([(20, 300, 50, 359)], {"budget_ms": 2 * RUN_MS}),
        ([(20, 300, 50, 359)], {"script": HOOK}),
    ],
    ids=["nobody", "near", "far apart", "no time", "a hook"],
)
def test_the_model_runs_once_where_a_close_up_cannot_help(boxes, options):
    matte, _, inputs = looked_at(*boxes, **options)
    assert (matte.close_up, len(inputs)) == (None, 1)


def test_a_second_look_that_is_as_unsure_as_the_first_is_not_used():
    matte, _, inputs = looked_at((400, 100, 439, 159), shade="#aaaaaa")
    assert (matte.close_up, len(inputs)) == (None, 2)
