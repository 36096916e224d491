"""Where a matte model takes a second look. In the whole frame, a distant person has few pixels, and
the model is unsure of much of them."""

import numpy as np

from tierwise.formats.settings import Camera
from tierwise.vision.input.crop import Crop
from tierwise.vision.input.geometry import Picture, orientation
from tierwise.vision.tasks.objects.masks import HALF
from tierwise.vision.tasks.segment import Mask

# A crop's side is twice the people's longer side, since the first look may miss half of them.
ENLARGEMENT = 2
# As shares of what the model saw: a crop's least side, and the most area that is worth a run.
LEAST_SIDE, MOST_AREA = 0.25, 0.7
# Every other row and column is enough to find the people.
STEP = 2
# A matte's values between these are doubtful.
SURELY_ROOM, SURELY_PERSON = 25, 230
# A second look counts if it has little doubt, or this share of the first look's doubt at most.
LITTLE_DOUBT, SHARE_OF_DOUBT = 0.2, 0.25


def close_up_of(matte: Mask, frame: Picture, camera: Camera) -> Crop | None:
    """A crop around all that the matte shows, within `camera.region` and turned as `camera` says.
    None if it shows nothing, or too much for a crop to help."""
    is_shown = matte.data[::STEP, ::STEP] >= HALF
    columns, rows = (np.flatnonzero(is_shown.any(axis)).tolist() for axis in (0, 1))
    if not columns:
        return None
    ends = np.array([[columns[0], columns[-1] + 1], [rows[0], rows[-1] + 1]]) * STEP
    xs, ys = (matte.to_frame[:, :2] @ ends + matte.to_frame[:, 2:]).tolist()
    x, y, width, height = (np.array((frame.width, frame.height) * 2) * camera.region).tolist()
    side = ENLARGEMENT * max(abs(xs[1] - xs[0]), abs(ys[1] - ys[0]))
    side = max(side, LEAST_SIDE * min(width, height))
    across, down = min(side, width), min(side, height)
    if across * down > MOST_AREA * width * height:
        return None
    centre = (
        min(max(sum(xs) / 2, x + across / 2), x + width - across / 2),
        min(max(sum(ys) / 2, y + down / 2), y + height - down / 2),
    )
    sides = np.multiply(orientation(camera), (across, down)).T
    return Crop.of(frame, np.column_stack([sides, centre - sides.sum(1) / 2]))


def is_conclusive(closer: Mask, whole: Mask) -> bool:
    """Where the model is still unsure, it takes the clutter around a person for a part of them."""
    return _doubt(closer) <= max(LITTLE_DOUBT, SHARE_OF_DOUBT * _doubt(whole))


def _doubt(matte: Mask) -> float:
    """The number of doubtful pixels for each pixel that is shown."""
    values = matte.data[::STEP, ::STEP]
    doubtful = np.count_nonzero((values > SURELY_ROOM) & (values < SURELY_PERSON))
    return int(doubtful) / max(int(np.count_nonzero(values >= HALF)), 1)
