"""CTC's steps become text, and the pieces of a long line become one."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tierwise import Text, TierwiseError
from tierwise.formats.model import ModelSpec, OutputSpec
from tierwise.formats.model_input import InputSpec
from tierwise.formats.settings import VisionSettings
from tierwise.vision.decide.hooks import Script
from tierwise.vision.input.pillow import PillowFrame
from tierwise.vision.stage import Stage
from tierwise.vision.tasks import TASKS
from tierwise.vision.tasks.text import spliced

LABELS = ("", "a", "b", "中", " ")
LINE = InputSpec("x", resize="line", widths=(160, 640), padding=0, interpolation="linear")
STAGE = Stage(ModelSpec("text", LINE, OutputSpec("y", "none"), LABELS), 320, 48)
SETTINGS = VisionSettings()


def line(width, height=24):
    return PillowFrame(Image.new("RGB", (width, height), "white"))


def decoded(steps, stage=STAGE, axis=0):
    """In `steps`, "-" is the blank, and "~" is a blank that only just outscores the space."""
    rows = np.eye(5)[[LABELS.index(one.strip("-~")) for one in steps]] * 0.9
    rows[[one == "~" for one in steps]] = 0.7, 0, 0, 0, 0.3
    return stage.decode({"y": np.expand_dims(rows, axis)}, stage.view(line(96), SETTINGS), SETTINGS)


@pytest.mark.parametrize(
    ("steps", "text"),
    [
        ("-aa-ab--", "aab"),
        ("a- -b", "a b"),
        (" ba-~-b~ ", "ba b"),
        ("a~b-a-b", "abab"),
        ("a~ ~b", "a b"),
        ("a中-~-中", "a中中"),
        ("ab-a", "aba"),
        ("-- -", ""),
    ],
)
@pytest.mark.parametrize("axis", [0, 1])
def test_repeats_and_blanks_go_and_spaces_stay(steps, text, axis):
    found = decoded(steps, axis=axis)
    assert (found.text, found.score) == (text, pytest.approx(0.9 * bool(text)))
    assert [one["text"] for one in found.to_plain()["predictions"]] == [text] * bool(text)


@pytest.mark.parametrize(("length", "width"), [(30, 160), (80, 160), (81, 320), (320, 640)])
def test_a_line_keeps_its_proportions_in_the_narrowest_input_that_holds_it(length, width):
    tensor = STAGE.prepare(line(length), SETTINGS)[0]["x"]
    assert tensor.shape == (1, 3, 48, width) and not STAGE.spans(line(length))
    assert (tensor[0, 0, 0] > 0.5).tolist() == [column < 2 * length for column in range(width)]


@given(st.text("0018 ", min_size=30, max_size=200), st.randoms(use_true_random=False))
def test_pieces_that_misread_their_edges_join_to_the_whole_line(digits, random):
    places = (np.arange(len(digits)) + 0.5) / 2
    spans = STAGE.spans(line(12 * len(digits)))
    assert spans[0][0] == 0 and spans[-1][1] == pytest.approx(len(digits) / 2)

    def piece(start, end):
        assert end - start < 640 / 48 + 0.05
        seen = [(one, x) for one, x in zip(digits, places, strict=True) if start < x < end]
        cuts = [edge for edge in (start, end) if 1e-6 < edge < len(digits) / 2 - 1e-6]
        return Text(
            tuple("?" if any(abs(x - cut) < 0.6 for cut in cuts) else one for one, x in seen),
            (1,) * len(seen),
            tuple(x - start + random.uniform(-0.1, 0.1) for _, x in seen),
        )

    whole = spliced([piece(*span) for span in spans], spans)
    assert whole.text.split() == digits.split()


def test_a_hooks_string_is_text_but_cannot_be_joined():
    script = Script("import tierwise\n@tierwise.decode\ndef read(outputs): return 'hooked'")
    found = decoded("a", Stage(STAGE.model, 320, 48, script))
    assert (found.text, found.score) == ("hooked", 1)
    with pytest.raises(TierwiseError, match="Return Text with places"):
        spliced([found, found], [(0, 10), (6, 16)])


@pytest.mark.parametrize(
    ("ours", "agreement"), [("Gate 47", 1), ("Gate47", 0.5), ("Gate 41", 0), ("", 0)]
)
def test_variants_are_compared_by_whole_lines_and_empty_ones_prove_nothing(ours, agreement):
    task, ours, best = TASKS["text"], Text.of(ours), Text.of("Gate 47")
    assert task.agreement([ours, *[Text()] * 9], [best, *[Text()] * 9]) == agreement
    assert task.loses_subject(ours, best, SETTINGS) == (not agreement)
    assert not task.finds_something(Text(), VisionSettings(threshold=0))
