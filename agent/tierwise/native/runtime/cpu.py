"""A model on onnxruntime's CPU provider: the source of reference outputs."""

import onnxruntime

from tierwise.formats.model import Tensors

FATAL_ONLY = 4  # errors are raised, so the log would only repeat them


def session_options() -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = FATAL_ONLY
    # Without VNNI, x86's fast int8 kernels saturate, and answers would depend on the machine.
    options.add_session_config_entry("session.x64quantprecision", "1")
    return options


class CpuModel:
    def __init__(self, model: bytes) -> None:
        providers = ["CPUExecutionProvider"]
        self._session = onnxruntime.InferenceSession(model, session_options(), providers)
        kinds = {output.name: output.type for output in self._session.get_outputs()}
        if others := [name for name, kind in kinds.items() if not kind.startswith("tensor(")]:
            raise ValueError(f"its output {others[0]} is no tensor; leave out ZipMap.")
        self._outputs = list(kinds)

    def __call__(self, feeds: Tensors) -> Tensors:
        return dict(zip(self._outputs, self._session.run(None, feeds), strict=True))
