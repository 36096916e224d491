"""Emulated devices, as data."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

from tierwise.core.config import Config, Layer
from tierwise.errors import TierwiseError
from tierwise.schema import PartOf, Reader, nearest
from tierwise.textfiles import read_toml

BUILT_IN = Path(__file__).with_name("tiers.toml")


@dataclass(frozen=True)
class Emulation:
    about: str = ""
    flags: tuple[str, ...] = ()
    isolated: bool = True
    config: Annotated[Layer, PartOf(lambda: Config)] = field(default_factory=dict)


@dataclass(frozen=True)
class TierFile:
    tiers: dict[str, Emulation]
    format: Literal[1] = 1


def find_tier(name: str) -> Emulation:
    tiers = Reader(BUILT_IN.name).read(TierFile, read_toml(BUILT_IN)).tiers
    if name not in tiers:
        raise TierwiseError(
            "bad_config",
            f'There is no tier "{name}". Did you mean "{nearest(name, tiers)}"? '
            f"The tiers are {', '.join(tiers)}.",
        )
    return tiers[name]
