import numpy as np
import pytest
from PIL import Image

from tests.support.projects import COFFEE
from tierwise.formats.model import ModelSpec, OutputSpec
from tierwise.formats.model_input import InputSpec
from tierwise.formats.settings import Camera, VisionSettings
from tierwise.vision.input.geometry import View
from tierwise.vision.input.pillow import PillowFrame, open_image
from tierwise.vision.stage import Stage


def tensor(frame, width=4, height=2, **spec):
    stage = Stage(ModelSpec("classify", InputSpec("x", **spec), OutputSpec()), width, height)
    return stage.prepare(frame, VisionSettings())[0]["x"]


def plain(colour, size=(8, 8)):
    return PillowFrame(Image.new("RGB", size, colour))


def test_crop_matches_the_usual_resize_then_centre_crop():
    mean, std = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
    resized = Image.open(COFFEE).resize((384, 256), Image.Resampling.BICUBIC)
    expected = (np.asarray(resized.crop((80, 16, 304, 240))) / 255 - mean) / std
    actual = tensor(open_image(COFFEE), 224, 224, crop_fraction=0.875, mean=mean, std=std)
    np.testing.assert_allclose(actual[0].transpose(1, 2, 0), expected, atol=0.04)


@pytest.mark.parametrize(
    ("spec", "shape", "pixel"),
    [
        ({}, (1, 3, 2, 4), [1, 0.2, 0]),
        ({"color": "BGR", "scale": 1, "mean": (1, 2, 3)}, (1, 3, 2, 4), [-1, 49, 252]),
        ({"color": "gray", "scale": 1}, (1, 1, 2, 4), [106]),
        ({"layout": "NHWC", "dtype": "uint8"}, (1, 2, 4, 3), [255, 51, 0]),
    ],
)
def test_the_declared_layout_is_made(spec, shape, pixel):
    made = tensor(plain((255, 51, 0)), **spec)
    assert (made.shape, made.dtype) == (shape, spec.get("dtype", "float32"))
    corner = made[0, 0, 0] if "layout" in spec else made[0, :, 0, 0]
    np.testing.assert_allclose(corner, pixel, atol=1e-5)


def test_a_letterbox_pads_both_sides():
    made = tensor(plain((255, 255, 255)), resize="letterbox", dtype="uint8")
    assert made[0, 0, 0].tolist() == [114, 255, 255, 114]


def test_a_letterbox_may_pad_right_and_below_in_colour():
    spec = {"resize": "letterbox", "align": "top-left", "padding": (1, 2, 3), "dtype": "uint8"}
    assert tensor(plain("white"), **spec)[0, :, 0].T.tolist() == [[255] * 3] * 2 + [[1, 2, 3]] * 2


@pytest.mark.parametrize(
    ("side", "from_opencv"),
    [
        (9, [[152, 154, 108, 79], [71, 97, 204, 118]]),
        (2, [[0, 10, 48, 87, 97], [53, 62, 101, 140, 150], [105, 115, 153, 192, 202]]),
    ],
)
def test_linear_is_opencvs_resize(side, from_opencv):
    grey = (np.arange(63).reshape(7, 9) * 97 % 256).astype(np.uint8)[:side, :side]
    frame, (height, width) = (
        PillowFrame(Image.fromarray(grey).convert("RGB")),
        np.shape(from_opencv),
    )
    made = tensor(frame, width, height, resize="stretch", interpolation="linear", scale=1)
    np.testing.assert_allclose(made[0, 0], from_opencv, atol=1)


@pytest.mark.parametrize("rotation", [0, 90])
@pytest.mark.parametrize("align", ["center", "top-left"])
@pytest.mark.parametrize("resize", ["letterbox", "letterbox-crop", "stretch-crop"])
def test_what_the_model_sees_maps_back_to_the_frame(resize, align, rotation):
    frame, box = plain("black", (300, 100)), (90, 30, 150, 60)
    frame.image.paste("white", box)
    spec = InputSpec(resize=resize, align=align, crop_fraction=0.8, padding=0)
    view = View.of(frame, spec, (200, 160), Camera(rotation=rotation))
    seen = Image.fromarray(view.pixels()[..., 0] > 127).getbbox()
    np.testing.assert_allclose(
        view.boxes_to_frame(np.divide(seen, (200, 160) * 2))[0], box, atol=1.5
    )
