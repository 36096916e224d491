"""What `init` says when the evidence does not settle how to use a model."""

from collections.abc import Sequence

from tierwise.build.recognise.candidates import Candidate
from tierwise.build.recognise.readings.reading import Evidence
from tierwise.errors import TierwiseError

HOOK = """\
    import tierwise

    @tierwise.decode
    def read(outputs, size, to_frame):
{outputs}
        # Work out `xyxy` in the input's pixels, `scores` and `classes`. Or return any JSON.
        found = tierwise.Detections(xyxy, scores, classes)
        found = found[found.scores > 0.5]
        return found[tierwise.nms(found.xyxy, found.scores)].transformed(to_frame / (*size, 1))
"""


class OpenQuestionError(TierwiseError):
    """No project can be written until the user answers."""

    def __init__(self, question: str) -> None:
        super().__init__("bad_config", question)


def nothing_fits(evidence: Evidence, tried: Sequence[Candidate]) -> str:
    seen = "".join(f"\n  {_described(name, evidence)}" for name in evidence.shapes)
    lines = (
        f"        output_{place} = outputs[{name!r}]" for place, name in enumerate(evidence.shapes)
    )
    refuted = "".join(
        f"The model's files name {c.reading.name} (ruled out: {c.verdict.objection}).\n"
        for c in tried
        if c.reading.declared_by and c.verdict.objection
    )
    whole = (c for c in tried if not (c.verdict.objection or c.unread))
    unlikely = "".join(f"\n  {c}." for c in whole if c.task in ("detect", "embed"))
    width, height = evidence.size
    return (
        "No reading that Tierwise knows explains this model's outputs. For trial pictures of "
        f"{width} by {height} pixels, they were:{seen}\n{refuted}"
        "Run the same `tierwise init` again with `--reading raw`, and its preprocessing, as in "
        '`--preprocess rgb,0..1`. Then set `script = "decide.py"` in tierwise.toml, and complete '
        "this hook in that file:\n\n"
        + HOOK.format(outputs="\n".join(lines))
        + f"\nThese readings are unlikely, but `--reading` takes them:{unlikely}" * bool(unlikely)
    ).rstrip()


def _described(name: str, evidence: Evidence) -> str:
    values = [run[name] for run in evidence.runs if run[name].size]
    text = f"{name} {list(evidence.shapes[name])}"
    if values:
        low, high = min(float(v.min()) for v in values), max(float(v.max()) for v in values)
        text += f", from {low:.3g} to {high:.3g}"
    return text + (f", made by {last}" if (last := evidence.last_operators.get(name)) else "")
