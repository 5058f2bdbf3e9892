"""Runs a source model on its own runtime, and finds inputs on which a wrong file would show."""

import itertools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.judging import Tensors

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
_CANDIDATES = 12


class OnnxSource:
    """On the plain kernels, or on the `tuned` ones for a second opinion."""

    def __init__(self, path: Path, shapes: Mapping[str, Sequence[int]], *, tuned: bool) -> None:
        import onnxruntime

        onnxruntime.set_default_logger_severity(4)
        options = onnxruntime.SessionOptions()
        if not tuned:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        self._session = onnxruntime.InferenceSession(path, options)
        names = {
            binding.name: binding.type.removeprefix("tensor(").removesuffix(")")
            for binding in self._session.get_inputs()
        }
        self.dtypes = {binding: np.dtype("float32" if name == "float" else name) for binding, name in names.items()}

    def __call__(self, inputs: Tensors) -> Tensors:
        return dict(zip((binding.name for binding in self._session.get_outputs()), self._session.run(None, inputs)))


class TfliteSource:
    """As `OnnxSource`."""

    def __init__(self, path: Path, shapes: Mapping[str, Sequence[int]], *, tuned: bool) -> None:
        self._path, self._shapes, self._tuned = path, shapes, tuned
        self.dtypes = {binding["name"]: np.dtype(binding["dtype"]) for binding in self._fresh().get_input_details()}

    def _fresh(self) -> Any:
        from ai_edge_litert.interpreter import Interpreter, OpResolverType

        kernels = OpResolverType.AUTO if self._tuned else OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        interpreter = Interpreter(str(self._path), experimental_op_resolver_type=kernels)
        for binding in interpreter.get_input_details():
            if binding["name"] in self._shapes:
                interpreter.resize_tensor_input(binding["index"], self._shapes[binding["name"]])
        interpreter.allocate_tensors()
        return interpreter

    def __call__(self, inputs: Tensors) -> Tensors:
        interpreter = self._fresh()  # state starts at zero in every run
        for binding in interpreter.get_input_details():
            interpreter.set_tensor(binding["index"], inputs[binding["name"]].reshape(binding["shape"]))
        interpreter.invoke()
        return {
            binding["name"]: interpreter.get_tensor(binding["index"]) for binding in interpreter.get_output_details()
        }


Source = OnnxSource | TfliteSource
SOURCES: dict[str, type[Source]] = {".onnx": OnnxSource, ".tflite": TfliteSource}


def _pattern(shape: Sequence[int], seed: int) -> np.ndarray:
    """Values in [0, 1): noise for even seeds, and waves with a little noise for odd ones."""
    rng = np.random.default_rng(seed)
    noise = np.asarray(rng.random(shape))
    if seed % 2 == 0:
        return noise
    phase = sum(axis * rng.uniform(0, 25 / size) for axis, size in zip(np.indices(shape, sparse=True), shape))
    return np.asarray(0.45 * (1 + np.sin(phase + rng.uniform(0, 6))) + 0.099 * noise)


def _drawn(name: str, unit: np.ndarray, dtype: np.dtype, entry: Mapping[str, Any]) -> np.ndarray:
    if dtype.kind == "b":
        return np.asarray(unit < 0.5)
    if dtype.kind == "f":
        low, high = entry.get("float_range", (-1, 1))
        return np.array(low + unit * (high - low), dtype)
    # Wide integers are mostly indices, of which 0 and 1 are always in range.
    usual = (np.iinfo(dtype).min, np.iinfo(dtype).max + 1) if dtype.itemsize <= 2 else (0, 2)
    low, high = entry.get("int_ranges", {}).get(name, usual)
    values = np.array(np.floor(low + unit * (high - low)), dtype)
    if "mask" in name:
        values[..., 0] = 1  # a sequence keeps at least one token
    return values


def telling_samples(
    source: Source, shapes: Mapping[str, Sequence[int]], entry: Mapping[str, Any], folder: Path
) -> Sequence[tuple[Tensors, Tensors]]:
    """Of twelve seeded inputs and the manifest's own, the two whose outputs differ most; each with its outputs."""
    candidates: list[Tensors] = [
        {
            name: _drawn(name, _pattern(shapes[name], seed * 101 + position * 2), dtype, entry)
            for position, (name, dtype) in enumerate(source.dtypes.items())
        }
        for seed in range(_CANDIDATES)
    ]
    if "sample_input" in entry:
        candidates.append(dict.fromkeys(source.dtypes, np.load(folder / entry["sample_input"])))

    def distance(pair: Sequence[tuple[Tensors, Tensors]]) -> float:
        (_, first), (_, second) = pair
        return sum(float(np.linalg.norm(first[name].astype(float) - second[name].astype(float))) for name in first)

    return max(itertools.combinations([(inputs, source(inputs)) for inputs in candidates], 2), key=distance)
