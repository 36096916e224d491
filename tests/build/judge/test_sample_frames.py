from itertools import product

import numpy as np

from tests.support.projects import CAT, COFFEE, painted
from tierwise.build.judge.samples.frames import SampleFrames
from tierwise.formats.model_input import InputSpec
from tierwise.vision.input.pillow import open_image
from tierwise.vision.input.warp import Warp


def test_pictures_are_kept_while_there_is_room_and_the_rest_are_the_same_each_time(tmp_path):
    paths = [
        painted(tmp_path / f"{c}.png", (c, (0, 0, 3, 3)), size=(10, 10)) for c in ("red", "blue")
    ]
    frames = SampleFrames(most_bytes=4 * 270)
    first, second = (list(frames.views(paths)) for _ in range(2))
    assert [frame.width for frame in first] == [10, 10, 8, 8] * 2
    assert [frame.image for frame in first] == [frame.image for frame in second]
    assert len({frame.image.tobytes() for frame in first}) == 8
    assert [a.image is b.image for a, b in zip(first, second, strict=True)] == [True] * 3 + [
        False
    ] * 5


def test_a_kept_tensor_is_of_its_own_picture_warp_and_spec_whatever_was_done_to_it():
    frames = SampleFrames()
    warps = [
        Warp.scaling((side, side), 8, 8, name)
        for side in (90, 99)
        for name in ("linear", "bicubic")
    ]
    for photo, warp, spec in 2 * list(
        product((CAT, COFFEE), warps, (InputSpec(), InputSpec(color="BGR")))
    ):
        tensor = frames.open(photo).read(warp, spec)
        assert np.array_equal(tensor, open_image(photo).read(warp, spec))
        tensor[:] = 0
