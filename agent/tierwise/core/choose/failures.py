"""What has failed, and for how long it is barred."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from tierwise.backends import BACKENDS
from tierwise.core.choose.plan import Plan
from tierwise.errors import FileError, TierwiseError
from tierwise.formats.descriptor import Descriptor

FIRST_BAN_MS = 30_000
LONGEST_BAN_MS = 600_000
THREADS = "threads"


class Ban(NamedTuple):
    reason: str
    until_ms: float = math.inf
    at_ms: float = 0
    strikes: int = 1
    url: str = ""  # of the file, if the ban is on one


@dataclass(frozen=True)
class Failures:
    """A ban is on a plan's id, a file's hash, a backend's outage, or threads."""

    bans: Mapping[str, Ban] = field(default_factory=dict)
    wrong_answers: Mapping[str, str] = field(default_factory=dict)

    def with_error(self, plan: Plan, error: TierwiseError, now_ms: float) -> "Failures":
        if error.code == "wrong_answer":
            wrong = {plan.id: str(error)}
            return replace(self.ruling_out(wrong), wrong_answers={**self.wrong_answers, **wrong})
        key = _scope(plan, error)
        last = self.bans.get(key)
        strikes = last.strikes + 1 if last and now_ms < last.at_ms + 2 * LONGEST_BAN_MS else 1
        ban_ms = min(FIRST_BAN_MS * 2 ** min(strikes - 1, 10), LONGEST_BAN_MS)
        url = error.url if isinstance(error, FileError) else ""
        ban = Ban(str(error), now_ms + ban_ms, now_ms, strikes, url)
        return replace(self, bans={**self.bans, key: ban})

    def ruling_out(self, reasons: Mapping[str, str]) -> "Failures":
        """Bars these plans for the rest of the visit."""
        final = {plan_id: Ban(reason) for plan_id, reason in reasons.items()}
        return replace(self, bans={**self.bans, **final})

    def pardoned(self) -> "Failures":
        """Lifts every ban whose cause may have gone away."""
        passing = {k: ban for k, ban in self.bans.items() if ban.until_ms != math.inf}
        lifted = {key: ban._replace(until_ms=-math.inf) for key, ban in passing.items()}
        return replace(self, bans={**self.bans, **lifted})

    def in_force(self, now_ms: float) -> dict[str, str]:
        return {key: ban.reason for key, ban in self.bans.items() if now_ms < ban.until_ms}

    def blaming_a_file(self, error: TierwiseError, now_ms: float) -> TierwiseError:
        """The error, with a file that is barred for now, whose upload may cure it."""
        for sha256, ban in self.bans.items():
            if ban.url and now_ms < ban.until_ms:
                return FileError(error.code, str(error), sha256, ban.url)
        return error

    def degraded(self, device: Descriptor, now_ms: float) -> Descriptor:
        """The device without whatever has failed."""
        reasons, backends = self.in_force(now_ms), dict(device.backends)
        for name, found in device.backends.items():
            if name not in BACKENDS:  # an injected descriptor may name anything
                continue
            if (outage := BACKENDS[name].outage) and outage.name in reasons and found.available:
                backends[name] = replace(found, available=False, reason=reasons[outage.name])
            elif THREADS in reasons and device.has_threads(name):
                features = tuple(feature for feature in found.features if feature != "threads")
                backends[name] = replace(found, features=features, reason=reasons[THREADS])
        return replace(device, backends=backends)


def _scope(plan: Plan, error: TierwiseError) -> str:
    if isinstance(error, FileError):
        return error.sha256
    if (outage := plan.traits.outage) and error.code in outage.codes:
        return outage.name
    if error.code in ("load_timeout", "runtime_crashed") and plan.threads > 1:
        return THREADS
    return plan.id
