"""Recognises a model that gives an embedding."""

from collections.abc import Iterator

import numpy as np

from tierwise.build.recognise.readings.reading import (
    Evidence,
    Reading,
    are_probabilities,
    has_unit_length,
    is_vector,
)

USUAL_NAMES = ("image_embeds", "embedding", "embeddings", "pooler_output", "last_hidden_state")
# A vector of such a length is as likely to be an embedding as to be the scores of classes.
USUAL_LENGTHS = (128, 192, 256, 384, 512, 576, 768, 960, 1024, 1280, 1536, 2048, 4096)


def readings(evidence: Evidence) -> Iterator[Reading]:
    name = evidence.main_output(*USUAL_NAMES)
    shape, output, caveat = evidence.shapes[name], {"name": name}, ""
    values = evidence.values(name)
    declared_by = (
        f"the name {name}" if name in USUAL_NAMES and "logits" not in evidence.shapes else ""
    )
    if is_vector(shape):
        rows = values.reshape(len(evidence.runs), -1)
        if has_unit_length(rows):
            declared_by = declared_by or "its length of 1"
        elif rows.shape[1] not in USUAL_LENGTHS or are_probabilities(rows):
            caveat = "its values could as well be the scores of classes"
    elif len(shape) in (3, 4):
        caveat = "its values could as well be boxes, masks or text"
    else:
        return
    if len(shape) == 4:
        output["layout"] = "NHWC" if _ends_in_channels(shape) else "NCHW"
    about = f"{name} describes the picture, to compare it with others"
    yield Reading("embedding", about, output, declared_by, "" if declared_by else caveat)


def _ends_in_channels(shape: tuple[int, ...]) -> bool:
    """Guesses where the channels are. A feature map's height and width are usually closer to each
    other than to its number of channels."""
    first, middle, last = np.log(shape[1:])
    return bool(abs(first - middle) < abs(last - middle))
