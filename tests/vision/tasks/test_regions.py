"""A map of probabilities becomes turned boxes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from tierwise import OrientedBoxes
from tierwise.vision.tasks.objects.blobs import blobs_in


def box(*cxcywh, angle=0):
    return OrientedBoxes(np.float32([cxcywh]), np.float32([angle]))


def painted(boxes, level=1.0):
    """Pixels count from their corners, so a pixel is set if its centre is covered."""
    centres = np.stack(np.meshgrid(np.arange(240), np.arange(220)), -1).reshape(-1, 2) + 0.5
    return level * boxes.covers(0, centres).reshape(220, 240).astype(np.float32)


def flooded(is_set):
    """The size of each part, found pixel by pixel."""
    left, sizes = set(map(tuple, np.argwhere(is_set).tolist())), []
    while left:
        edge = [left.pop()]
        for y, x in edge:
            near = {(y + down, x + across) for down in (-1, 0, 1) for across in (-1, 0, 1)} & left
            left -= near
            edge += near
        sizes.append(len(edge))
    return sizes


@given(st.floats(-78, 98), st.integers(60, 180), st.integers(6, 24))
def test_a_line_comes_back_with_its_place_and_its_angle(angle, width, height):
    found, scores = blobs_in(painted(box(120, 110, width, height, angle=angle)), 0.3, 0)
    np.testing.assert_allclose(found.cxcywh, [[120, 110, width, height]], atol=1.6)
    assert found.angles[0] == pytest.approx(angle, abs=1.5)
    assert 0.75 < scores[0] <= 1


def test_a_box_grows_by_its_area_over_its_perimeter():
    found, _ = blobs_in(painted(box(120, 110, 100, 20)), 0.3, 1.5)
    np.testing.assert_allclose(found.cxcywh, [[120, 110, 125, 45]], atol=0.01)


def test_a_bent_line_scores_as_well_as_a_straight_one():
    image = Image.new("F", (240, 220))
    ImageDraw.Draw(image).arc((10, 80, 230, 160), 200, 340, fill=0.9, width=8)
    _, scores = blobs_in(np.asarray(image), 0.3, 0)
    assert scores.tolist() == [pytest.approx(0.78, abs=0.05)]


@given(st.integers(0, 2**32), st.floats(0.02, 0.3))
def test_the_parts_of_any_map_are_those_that_a_flood_finds(seed, share):
    cells = np.random.default_rng(seed).random((14, 18)) < share * 2
    found, _ = blobs_in(np.kron(cells, np.ones((5, 5), np.float32)), 0.3, 0)
    assert len(found.angles) == len(flooded(cells))


@pytest.mark.parametrize(("level", "count"), [(0, 0), (0.29, 0), (1, 1)])
def test_a_map_may_be_empty_or_full(level, count):
    found, scores = blobs_in(np.full((32, 64), level, np.float32), 0.3, 1.6)
    assert found.corners.shape == (count, 4, 2) and len(scores) == count


def test_specks_are_no_objects():
    plane = np.zeros((32, 64), np.float32)
    plane[4, 4] = plane[20, 10:50] = 1
    assert not len(blobs_in(plane, 0.3, 1.6)[1])


def test_a_mirrored_box_keeps_its_top():
    mirrored = box(30, 20, 40, 10, angle=15).transformed(np.array([[-1, 0, 100], [0, 1, 0]]))
    np.testing.assert_allclose(mirrored.cxcywh, [[70, 20, 40, 10]], atol=1e-4)
    assert mirrored.angles[0] == pytest.approx(-15, abs=1e-3)
