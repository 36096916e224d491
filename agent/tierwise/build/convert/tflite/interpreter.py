"""Runs a model on LiteRT's interpreter, in a separate process, since a damaged file can crash
it."""

import pickle
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ai_edge_litert.interpreter import Interpreter

Arrays = dict[int, Any]  # by the tensor's index
TIMEOUT_S = 300


class LiteRtError(Exception):
    """LiteRT cannot run the model. The message is its own."""


def interpret(content: bytes, feeds: list[Arrays]) -> list[Arrays]:
    interpreter = Interpreter(model_content=content)
    for index, array in feeds[0].items():
        interpreter.resize_tensor_input(index, array.shape)
    interpreter.allocate_tensors()
    results = []
    for feed in feeds:
        for index, array in feed.items():
            interpreter.set_tensor(index, array)
        interpreter.invoke()
        indices = [int(output["index"]) for output in interpreter.get_output_details()]
        results.append({index: interpreter.get_tensor(index) for index in indices})
    return results


def interpret_apart(content: bytes, feeds: list[Arrays]) -> list[Arrays]:
    with TemporaryDirectory() as scratch:
        exchange = Path(scratch) / "exchange"
        exchange.write_bytes(pickle.dumps((content, feeds)))
        command = [sys.executable, "-P", __file__, str(exchange)]
        done = subprocess.run(command, capture_output=True, errors="replace", timeout=TIMEOUT_S)
        if done.returncode:
            ending = subprocess.CalledProcessError(done.returncode, command, stderr=done.stderr)
            raise LiteRtError(" ".join(done.stdout.split())[:300] or "it crashes") from ending
        results: list[Arrays] = pickle.loads(exchange.read_bytes())
        return results


if __name__ == "__main__":
    path = Path(sys.argv[1])
    try:
        path.write_bytes(pickle.dumps(interpret(*pickle.loads(path.read_bytes()))))
    except (RuntimeError, ValueError) as error:
        print(error)
        sys.exit(1)
