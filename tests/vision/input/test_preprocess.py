import numpy as np
import pytest
from PIL import Image

from tests.support.projects import COFFEE
from tierwise.formats.model import ModelSpec, OutputSpec
from tierwise.formats.model_input import InputSpec
from tierwise.formats.settings import VisionSettings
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
