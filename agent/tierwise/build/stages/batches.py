"""Finds out whether a model takes several crops in one run."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from tierwise.build.causes import stop_if_machine_fault
from tierwise.core.plans.verification import require_match
from tierwise.formats.model import Tensors
from tierwise.formats.release import References
from tierwise.vision.pipeline.runner import stacked, unstacked
from tierwise.vision.stage import Stage

# Which verification pictures make up the test batch. It has three, so that its axis cannot be
# mistaken for an axis whose length happens to equal the number of pictures.
BATCH = (0, 1, 0)


def takes_batches(
    run: Callable[[Tensors], Tensors],
    stage: Stage,
    pictures: NDArray[np.uint8],
    references: References,
) -> bool:
    """Tries a real batch. A free first axis proves nothing, because many graphs declare one and
    then reshape to a batch of one inside."""
    try:
        outputs = run(stacked([stage.prepare_picture(pictures[index]) for index in BATCH]))
        for index, own in zip(BATCH, unstacked(outputs, len(BATCH)), strict=True):
            require_match(stage.signature(own), references, index)
    except Exception as error:  # onnxruntime's errors share no narrower base class
        stop_if_machine_fault(error)
        return False
    return all(tensor.shape[:1] == (len(BATCH),) for tensor in outputs.values())
