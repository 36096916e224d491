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
        options = session_options()
        # A build has other work between runs, and threads that spin meanwhile would take a core.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        kinds = {output.name: output.type for output in self._session.get_outputs()}
        if others := [name for name, kind in kinds.items() if not kind.startswith("tensor(")]:
            raise ValueError(f"its output {others[0]} is no tensor; leave out ZipMap.")
        self._outputs = list(kinds)

    def __call__(self, feeds: Tensors) -> Tensors:
        return dict(zip(self._outputs, self._session.run(None, feeds), strict=True))
