import base64
import json
import zlib

import numpy as np

from tierwise import Detections, Mask
from tierwise.build.report.pictures import as_seen
from tierwise.build.report.results import caption_of, drawable
from tierwise.formats.model_input import InputSpec
from tierwise.vision.input.preprocess import to_tensor

NOISE = np.random.default_rng(0).integers(0, 256, (600, 900, 3), np.uint8)


def test_a_mask_gets_coarser_to_fit_and_still_covers_its_frame():
    packed = drawable(Mask("matte", NOISE[..., 0], 2 * np.eye(2, 3)), 12_000)
    mask = packed["mask"]
    assert len(json.dumps(packed)) <= 12_000
    assert len(zlib.decompress(base64.b64decode(mask["deflated"]))) == 2 * 64 * 64
    across, _, _, down, _, _ = mask["transform"]
    assert (across * mask["width"], down * mask["height"]) == (1800, 1200)


def test_a_crowd_loses_its_faintest_objects_and_is_counted_whole():
    scores = np.linspace(1, 0.5, 596)
    crowd = Detections(np.tile([0.0, 0, 9, 9], (596, 1)), scores, np.zeros(596, int), ("text",))
    kept = drawable(crowd, 3_000)["predictions"]
    assert 10 < len(kept) < 40 and kept[0]["score"] == 1
    assert caption_of(crowd) == "596 \N{MULTIPLICATION SIGN} text"
    assert len(caption_of({"depth": list(range(10_000))})) < 250


def test_the_picture_as_the_model_sees_it_has_its_true_colours():
    spec = InputSpec(layout="NHWC", color="BGR", mean=(0.1, 0.2, 0.3), std=(0.5, 0.4, 0.3))
    assert np.array_equal(as_seen(to_tensor(NOISE[:8, :9], spec), spec, False), NOISE[:8, :9])
