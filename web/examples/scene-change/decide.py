from typing import NamedTuple

import numpy as np

import tierwise

CELLS, PIXELS_A_CELL = 8, 16
# Noise changes most cells by less than this many levels of 255.
STILL_LEVELS = 1.5
SHAKY_HOLDS = 4
# Noise takes a third of the cells the same way twice in a row, and a fade nearly all.
DRIFTING_SHARE = 0.6


class View(NamedTuple):
    label: str
    variant: str
    at_ms: float
    # All the scores together describe a picture, also one that no class fits.
    log_scores: np.ndarray
    # The mean brightness of each cell of a grid, which is the same under every variant.
    cells: np.ndarray


def cells_of(pixels):
    rows, columns = (
        np.linspace(0, side - 1, CELLS * PIXELS_A_CELL, dtype=int) for side in pixels.shape[:2]
    )
    grid = pixels[np.ix_(rows, columns)].reshape(CELLS, PIXELS_A_CELL, CELLS, -1)
    return grid.mean(axis=(1, 3)).ravel()


def has_moved(one, other):
    """The median ignores someone who walks through a part of the picture."""
    return np.median(np.abs(one.cells - other.cells)) > STILL_LEVELS


def distance(one, other):
    """One minus the correlation."""
    one, other = one - one.mean(), other - other.mean()
    return 1 - one @ other / max(np.linalg.norm(one) * np.linalg.norm(other), 1e-12)


def is_drifting(view, state, hold_ms):
    """A slow fade changes too little to count as a move, but it keeps its direction."""
    recent = state.setdefault("recent", [])
    recent.append(view._replace(log_scores=None))
    while len(recent) > 3 and recent[1].at_ms <= view.at_ms - hold_ms:
        del recent[0]
    first, middle = recent[0].cells, recent[len(recent) // 2].cells
    return np.mean((middle - first) * (view.cells - middle) > 0) > DRIFTING_SHARE


def has_settled(view, state, hold_ms, least):
    """A picture in a trembling hand never holds still, but after a while its scores do."""
    still, steady = state.setdefault("still", view), state.setdefault("steady", view)
    if has_moved(still, view):
        still = state["still"] = view
    if steady.variant != view.variant or distance(steady.log_scores, view.log_scores) > least / 2:
        steady = state["steady"] = view
    if is_drifting(view, state, hold_ms):
        return False
    return view.at_ms >= min(still.at_ms + hold_ms, steady.at_ms + SHAKY_HOLDS * hold_ms)


@tierwise.on_result
def announce_a_new_scene(result, variant, frame, settings, state, emit):
    log_scores = np.log(np.maximum(result.scores, 1e-30))
    view = View(result.label, variant, frame.timestamp, log_scores, cells_of(frame.pixels))
    least = settings.get("min_distance", 0.3)
    # A pan or a fade passes through many pictures, and only the last is a scene.
    if not has_settled(view, state, settings.get("hold_ms", 500), least):
        return
    scene = state.setdefault("scene", view)
    if scene.variant == variant:
        is_new = distance(scene.log_scores, view.log_scores) >= least
    else:
        # Two variants can differ more on one picture than one variant does on two.
        is_new = has_moved(scene, view) and distance(scene.cells, view.cells) >= least
    if is_new:
        emit("scene-change", before=scene.label, after=view.label)
    is_afresh = is_new or scene.variant != variant
    state["scene"] = view if is_afresh else scene._replace(cells=view.cells)
