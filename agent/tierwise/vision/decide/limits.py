"""Holds measures against the limits of a gesture or of a rule."""

import math
from collections.abc import Mapping

from tierwise.errors import TierwiseError
from tierwise.formats.anatomy import Anatomy, Limits
from tierwise.formats.schema import nearest
from tierwise.formats.settings import Rule

STRAIGHT = 180


def room(
    limits: Limits, values: Mapping[str, float | None], floor: float = -math.inf
) -> float | None:
    """By what share of itself the closest limit is met. It is negative if a limit is not met, and
    None if a measure is unknown. The first share under `floor` ends the search."""
    least = math.inf
    for sign, named in ((1, limits.below), (-1, limits.above)):
        for name, limit in named.items():
            if (value := values.get(name)) is None:
                return None
            if (share := sign * (1 - value / limit)) < floor:
                return share
            if share < least:
                least = share
    return least


def require_postures(name: str, rule: Rule, by_stage: Mapping[str, Anatomy]) -> None:
    """Refuses a rule that names a measure or a gesture that its stage does not give."""
    wanted = {rule.gesture} if rule.gesture else {*rule.below, *rule.above}
    fitting = [
        stage
        for stage, one in by_stage.items()
        if wanted and wanted <= {*one.gesture_labels, *(measure.name for measure in one.measures)}
    ]
    if fitting and rule.stage not in fitting:
        kind = "gesture" if rule.gesture else "measure"
        problem = f'The rule {name} watches the stage "{rule.stage}", which has no such {kind}.'
        raise TierwiseError("bad_config", f'{problem} Set stage = "{fitting[0]}" in the rule.')
    anatomy = by_stage.get(rule.stage, Anatomy(0))
    require_measures(f"The rule {name}", anatomy, rule.below, rule.above, rule.until)
    if rule.gesture and rule.gesture not in (labels := anatomy.gesture_labels):
        cure = "Declare gestures for the model or stage in tierwise.toml."
        cure = f'Did you mean "{nearest(rule.gesture, labels)}"?' if labels else cure
        problem = (
            f'The rule {name} names the gesture "{rule.gesture}", which its stage never gives.'
        )
        raise TierwiseError("bad_config", f"{problem} {cure}")


def require_measures(subject: str, anatomy: Anatomy, *tables: dict[str, float]) -> None:
    """Refuses limits on measures that do not exist, or that could never be passed."""
    known = {measure.name: measure for measure in anatomy.measures}
    for name, limit in (item for table in tables for item in table.items()):
        if not (measure := known.get(name)):
            cure = "Declare it in the `measures` of the model or stage in tierwise.toml."
            if known:
                cure = f'Did you mean "{nearest(name, known)}"?'
            problem = f'{subject} names the measure "{name}", which its stage does not have.'
            raise TierwiseError("bad_config", f"{problem} {cure}")
        while measure.of:
            measure = known[measure.of[0]]
        if measure.kind in ("angle", "tilt") and limit >= STRAIGHT:
            problem = f"{subject} gives {name} the limit {limit:g}, which no angle passes."
            raise TierwiseError("bad_config", f"{problem} Give degrees under {STRAIGHT}.")
