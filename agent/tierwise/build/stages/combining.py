"""Combines the stages' variants into variants of the whole pipeline. A combination is dropped if
another is both faster and better."""

import math
import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from tierwise.backends import COMPILED
from tierwise.backends.backend import Precision
from tierwise.core.choose.estimates import work_gflops
from tierwise.formats.release import Cost, ModelVariant, Variant

# The most combinations for each set of backends. More would be too alike to be worth a switch.
MOST_STEPS = 6
# The longest variant id that telemetry accepts.
LONGEST_ID = 64
# A combination is labelled with the precision of its stages that comes last in this list.
BY_DEMAND: tuple[Precision, ...] = ("fp32", "int8", "fp16")
Parts = tuple[ModelVariant, ...]


def combined(
    by_stage: Mapping[str, Sequence[ModelVariant]], min_agreement: float = 0
) -> tuple[Variant, ...]:
    """All stages run in one worker, so the parts of a combination share a backend."""
    best = {stage: max(v.quality for v in variants) for stage, variants in by_stage.items()}

    def quality(parts: Parts) -> float:
        """Multiplies the share of its best quality that each stage keeps, and scales that by the
        quality of the weakest stage's best variant."""
        kept = math.prod(part.quality / (best[part.stage] or 1) for part in parts)
        return round(kept * min(best.values()), 3)

    combinations: list[Parts] = [()]
    for variants in by_stage.values():
        groups = defaultdict(list)
        for parts in ((*parts, variant) for parts in combinations for variant in variants):
            if (backends := _backends(parts)) and _agree(parts, min_agreement):
                # Small weights gain no speed, so they would lose to any mix with larger ones.
                is_small = all(part.backends == (COMPILED,) for part in parts)
                groups[backends, _needs(parts), is_small].append(parts)
        combinations = []
        for (backends, *_), group in groups.items():
            front: list[Parts] = []
            for parts in sorted(
                group, key=lambda parts: (_work(parts, backends[0]), -quality(parts))
            ):
                if not front or quality(parts) > quality(front[-1]):
                    front.append(parts)
            combinations += _thinned(front[::-1])
    return tuple(_joined(parts, quality(parts)) for parts in combinations)


def _joined(parts: Parts, quality: float) -> Variant:
    name = "_".join(part.id for part in parts)
    unknown = (part.quality_basis for part in parts if not part.is_quality_known)
    timed = {backend for part in parts for backend in part.timed_gflops}
    timed |= {COMPILED}.intersection(_backends(parts))
    return replace(
        Variant(**{**vars(parts[0]), "stages": parts}),
        id=name if len(name) <= LONGEST_ID else f"mix-{zlib.crc32(name.encode()):08x}",
        precision=max((part.precision for part in parts), key=BY_DEMAND.index),
        backends=_backends(parts),
        needs=_needs(parts),
        cost=Cost(
            round(sum(part.cost.gflops for part in parts), 6),
            max(part.cost.largest_tensor_mb for part in parts),
        ),
        quality=quality,
        agreement=min(part.agreement for part in parts),
        quality_basis=next(unknown, parts[0].quality_basis),
        timed_gflops={backend: round(_work(parts, backend), 6) for backend in sorted(timed)},
    )


def _agree(parts: Parts, least: float) -> bool:
    """Each stage's errors add to those before it, so parts that pass alone may fail together."""
    each = [part.agreement for part in parts]
    return math.prod(each) >= min(least, *each)


def _backends(parts: Parts) -> tuple[str, ...]:
    return tuple(name for name in parts[0].backends if all(name in p.backends for p in parts))


def _needs(parts: Parts) -> tuple[str, ...]:
    return tuple(sorted({need for part in parts for need in part.needs}))


def _work(parts: Parts, backend: str) -> float:
    return sum(work_gflops(part, backend) for part in parts)


def _thinned(steps: list[Parts]) -> list[Parts]:
    """Keeps at most MOST_STEPS of them, evenly spread, including the first and the last."""
    if len(steps) <= MOST_STEPS:
        return steps
    return [steps[round(i * (len(steps) - 1) / (MOST_STEPS - 1))] for i in range(MOST_STEPS)]
