"""What follows from the `backends` that a project names."""

from collections.abc import Sequence
from dataclasses import replace

from tierwise.backends import BACKENDS, COMPILED, IN_BROWSERS
from tierwise.build.judge.verdicts import Verdict
from tierwise.build.project import PROJECT_FILE, Project
from tierwise.errors import TierwiseError
from tierwise.formats.config import Config, Layers
from tierwise.formats.release import Variant
from tierwise.formats.renames import current_names

LIST = f"`backends` at the top of {PROJECT_FILE}"


def require_config_fits(project: Project) -> None:
    for config in _configs(project):
        allowed = [name for name in config.backends if name in IN_BROWSERS]
        absent = [name for name in allowed if name not in project.shipped]
        if absent and config.backends != Config().backends:
            problem = f"[config] names the backend {absent[0]}, which the project does not ship."
            raise TierwiseError("bad_config", f"{problem} Take it out, or add it to {LIST}.")
        if absent and absent == allowed:
            problem = f"The project ships only {', '.join(sorted(project.shipped))}"
            raise TierwiseError("bad_config", f"{problem}. Allow it in `backends` under [config].")


def require_each_runs(project: Project, verdicts: Sequence[Verdict]) -> None:
    """Refuses a named backend that can run no variant of one stage."""
    for backend in project.backends or ():
        if not any(v.variant and backend in v.variant.backends for v in verdicts):
            cure = f'Take it out of {LIST}. "wasm" runs the most models.'
            problem = f"The backend {backend} cannot run this model: {_why_not(backend, verdicts)}."
            raise TierwiseError("bad_model", f"{problem} {cure}")


def as_shipped(project: Project, variants: Sequence[Variant]) -> tuple[Variant, ...]:
    """The variants with only the named backends. Until now they have kept all of theirs, so that
    they are timed and combined as in any other project."""
    if not project.backends:
        return tuple(variants)
    narrowed = (
        replace(variant, backends=tuple(filter(project.shipped.__contains__, variant.backends)))
        for variant in variants
    )
    kept = tuple(variant for variant in narrowed if variant.backends)
    for pinned in filter(None, (config.variant for config in _configs(project))):
        if not any(variant.id in current_names(pinned) for variant in kept):
            problem = f'[config] names the variant "{pinned}", which is not among those that ship:'
            ids = ", ".join(variant.id for variant in kept)
            raise TierwiseError("bad_config", f"{problem} {ids}. Name another, or add to {LIST}.")
    return kept


def _configs(project: Project) -> list[Config]:
    layers = Layers((project.config,))
    return [layers.resolve(row.name) for row in layers.resolve().tiers]


def _why_not(backend: str, verdicts: Sequence[Verdict]) -> str:
    refusals = [v.uncompiled_because for v in verdicts if v.uncompiled_because]
    if backend == COMPILED and refusals:
        return refusals[0]
    if backend == "webgl":
        verdicts = [verdict for verdict in verdicts if "webgl-" in verdict.name]
    if verdicts and not any(verdict.variant for verdict in verdicts):
        return f"{verdicts[0].name} was left out, because {verdicts[0].reason}"
    if backend == "webgl":
        return "it needs an fp32 model, and `webgl_sizes` in [model]"
    precisions = " or ".join(BACKENDS[backend].precisions or ("fp32",))
    return f"it needs a variant in {precisions}, which `precisions` in [model] did not give"
