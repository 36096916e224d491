"""A line that moves or flickers is known again, and one that changes never is."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageFont

from tierwise import Text
from tierwise.vision.input.pillow import PillowFrame
from tierwise.vision.pipeline.lines import Line
from tierwise.vision.pipeline.lookalike import Look

WORDS = "Invoice 20391, total 1{}5"
CHANGES = st.sampled_from(["86", "68", "80", "09", "38", "56", ".,", ",.", "17"])
# The last has two colours that are equally bright.
COLOURS = st.sampled_from([("#000", "#fff"), ("#fff", "#063"), ("#777", "#aaa"), ("#d00", "#070")])
MOVES = st.tuples(st.floats(-3, 3), st.floats(-3, 3), st.floats(-0.4, 0.4))


def filmed(text, size, colours, move=(0, 0, 0), noise=0, seed=0, gain=1):
    """It is drawn three times as large, so that it can move by parts of a pixel."""
    (ink, paper), (across, down, turn) = colours, move
    image = Image.new("RGB", (48 * size, 12 * size), paper)
    ImageDraw.Draw(image).text((6 * size, 4 * size), text, ink, ImageFont.load_default(3 * size))
    shift = 3 * across, 3 * down
    image = image.rotate(turn, Image.Resampling.BILINEAR, translate=shift, fillcolor=paper).reduce(
        3
    )
    levels = np.random.default_rng(seed).normal(gain * np.asarray(image, float), noise)
    return PillowFrame(Image.fromarray(levels.round().clip(0, 255).astype(np.uint8)))


def box(size, move=(0, 0, 0), shake=0):
    length = ImageFont.load_default(size).getlength(WORDS.format(8)) + size / 2
    return np.array(
        [[length, 0, 1.75 * size + move[0]], [0, 1.4 * size, 1.25 * size + move[1] + shake]]
    )


def remembered(frame, size):
    return Line(Text(), 0, Look.of(frame, box(size)), 0, "", box(size), box(size))


@given(CHANGES, st.integers(10, 32), COLOURS, st.just((0, 0, 0)) | MOVES, st.integers(0, 6))
def test_one_changed_character_is_noticed(change, size, colours, move, noise):
    line = remembered(filmed(WORDS.format(change[0]), size, colours, noise=noise), size)
    later = filmed(WORDS.format(change[1]), size, colours, move, noise, seed=1)
    assert not line.followed_to(later, box(size, move))


@given(MOVES, st.floats(-1.5, 1.5), st.floats(0.9, 1))
def test_a_line_is_followed_through_noise_shaking_and_a_change_of_light(move, shake, gain):
    text, colours = WORDS.format(8), ("#222", "#ddd")
    line = remembered(filmed(text, 32, colours, noise=3), 32)
    later = filmed(text, 32, colours, move, noise=3, seed=1, gain=gain)
    assert line.followed_to(later, box(32, move, shake))


def test_a_character_beyond_the_old_box_is_noticed():
    text, colours = WORDS.format(8), ("#000", "#fff")
    frame = filmed(text, 20, colours)
    line = remembered(frame, 20)
    assert line.is_in_place(frame) and not line.is_in_place(filmed(f"{text} 0", 20, colours))
    assert not line.followed_to(frame, box(20) * (1.2, 1, 1))


def test_slow_changes_add_up():
    before, after = (filmed(WORDS.format(one), 20, ("#000", "#fff")).image for one in "86")
    line = remembered(PillowFrame(before), 20)
    for share in np.linspace(0, 0.5, 50):
        line = line and line.followed_to(PillowFrame(Image.blend(before, after, share)), box(20))
    assert not line
