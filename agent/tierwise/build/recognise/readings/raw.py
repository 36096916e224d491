"""The readings that leave a model's tensors to the user's own code."""

from collections.abc import Iterator

from tierwise.build.recognise.readings.reading import (
    SIGNED_RANGE,
    Evidence,
    Reading,
    sum_to_one,
)
from tierwise.build.recognise.readings.text import recogniser_readings

TEXT_LINE = {
    **SIGNED_RANGE,
    "resize": "letterbox",
    "align": "top-left",
    "padding": 128,
    "interpolation": "linear",
}


def readings(evidence: Evidence) -> Iterator[Reading]:
    name = evidence.main_output()
    is_text = len(evidence.shapes[name]) == 3 and sum_to_one(evidence.values(name))
    if is_text and len(evidence.shapes) == 1:
        about = f"{name} is a sequence of probabilities, as of characters, for a decode hook"
        is_read = any(reading.declared_by for reading in recogniser_readings(evidence))
        yield Reading(
            "sequence", about, {}, "rows that each sum to 1" * (not is_read), input=TEXT_LINE
        )
    else:
        caveat = "they need a decode hook, or a page that reads them"
        yield Reading("raw", "its tensors are passed on as they are", {}, caveat=caveat)
