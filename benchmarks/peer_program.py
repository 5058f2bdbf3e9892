"""Runs on the emulated core: MODEL INPUTS.npz... prints the instructions of a warm inference on each, on one thread."""

import os
import sys
from collections.abc import Callable

import numpy as np

Run = Callable[[dict[str, np.ndarray]], object]


def in_onnx_runtime(path: str) -> Run:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(path, options)
    return lambda inputs: session.run(None, inputs)


def in_litert(path: str) -> Run:
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(path, num_threads=1)
    interpreter.allocate_tensors()
    places = {each["name"]: each["index"] for each in interpreter.get_input_details()}

    def run(inputs: dict[str, np.ndarray]) -> None:
        for name, value in inputs.items():
            interpreter.set_tensor(places[name], value)
        interpreter.invoke()

    return run


def main(model: str, *files: str) -> None:
    run = in_onnx_runtime(model) if model.endswith(".onnx") else in_litert(model)
    counts = memoryview(np.memmap(os.environ["ARMNNC_COUNTS"], np.int64, "r"))
    run(dict(np.load(files[0])))
    for file in files:
        inputs = dict(np.load(file))
        before = counts[0]
        run(inputs)
        print(counts[0] - before)


if __name__ == "__main__":
    main(*sys.argv[1:])
