"""Judges a release and its config by the first frames that they answer. It does no I/O.
`page/release/probation.js` does the same for a page, and tests/cases/ tests the two alike."""

from typing import Literal

# "good" comes with the first frame that is answered without an error. Until "proven", it can still
# be taken back by "bad".
Verdict = Literal["good", "proven", "bad"] | None
FRAMES_TO_PROVE = 100
ERRORS_IN_A_ROW = 3
CAMERA_ERRORS = ("camera_lost", "camera_missing")


class Probation:
    def __init__(self) -> None:
        self._frames = self._errors = 0
        self._is_frame_spoilt = self._is_over = False

    def hear_error(self, code: str) -> Verdict:
        """Other errors, such as a damaged photo, are not the fault of the release or its config."""
        if self._is_over:
            return None
        if code in CAMERA_ERRORS:
            return None if self._frames else "bad"
        if code == "hook_error":
            self._errors += 1
            self._is_frame_spoilt = True
            if self._errors < ERRORS_IN_A_ROW:
                return None
        elif code == "hook_timeout":
            self._is_over = True  # the hook is no longer called, so later frames prove nothing
        else:
            return None
        self._frames = self._errors = 0
        return "bad"

    def hear_result(self, is_carried: bool) -> Verdict:
        """A hook's error comes before the result of its frame. A carried frame may call no hook."""
        is_spoilt, self._is_frame_spoilt = self._is_frame_spoilt, False
        if self._is_over or is_spoilt or is_carried:
            return None
        self._frames, self._errors = self._frames + 1, 0
        self._is_over = self._frames == FRAMES_TO_PROVE
        return "proven" if self._is_over else "good" if self._frames == 1 else None
