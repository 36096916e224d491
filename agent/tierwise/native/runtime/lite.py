"""A .tflite variant on LiteRT's own interpreter, for what runs a release without a browser."""

from ai_edge_litert.interpreter import Interpreter

from tierwise.formats.model import Tensors


class LiteModel:
    def __init__(self, model: bytes) -> None:
        self._interpreter = Interpreter(model_content=model)
        self._interpreter.allocate_tensors()

    def __call__(self, feeds: Tensors) -> Tensors:
        lite = self._interpreter
        for given in lite.get_input_details():
            lite.set_tensor(given["index"], feeds[given["name"]])
        lite.invoke()
        return {end["name"]: lite.get_tensor(end["index"]) for end in lite.get_output_details()}
