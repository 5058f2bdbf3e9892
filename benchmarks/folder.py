"""Converts every .tflite and .onnx model in a folder, verified, and judges each file on the real Arm NN.

A manifest.json in the folder, if there is one, lists the models instead. Each entry has a "file", and may have
  kind          float32, fp16-weights, fp16 or int16; any other counts as quantised to 8 bits
  shapes        by input, where the model leaves them open
  float_range   of the float inputs; by default [-1, 1]
  int_ranges    by input, from the lowest value to one past the highest
  sample_input  a .npy file to try beside the seeded inputs
Without a kind, a model counts as quantised, or as float16, if its file has a tensor of such a type.
"""

import json
import sys
import tempfile
from collections.abc import Mapping
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import numpy as np

import armnnc
from armnnc.network import DataType, Network
from armnnc.runner import Runner
from benchmarks.judging import Outcome, argument_parser, judged, noise_share, started, summarize
from benchmarks.sources import SOURCES, telling_samples

# The share of an output's signal that rounding may cost.
_NOISE = {"float32": 0.0, "fp16-weights": 0.0, "fp16": 0.02, "int16": 0.02}
_QUANTIZED_NOISE = 0.2


def entries_of(folder: Path) -> list[dict[str, Any]]:
    if (manifest := folder / "manifest.json").exists():
        return json.loads(manifest.read_text())
    return [{"file": str(path.relative_to(folder))} for path in sorted(folder.rglob("*")) if path.suffix in SOURCES]


def _kind(network: Network) -> str:
    outputs = [value for layer in network.layers for value in layer.outputs]
    if any(value.quantization for value in outputs):
        return "int8"
    return "fp16" if any(value.data_type is DataType.Float16 for value in outputs) else "float32"


def _judged_file(entry: Mapping[str, Any], folder: Path, file: Path, runner: Runner) -> Outcome:
    """Deep quantised networks amplify rounding, so their allowance follows how far the source runtime's own two sets
    of kernels disagree. Past a quarter, only type and shape are judged."""
    path, network, given = folder / entry["file"], armnnc.load(file), entry.get("shapes", {})
    floor = _NOISE.get(entry.get("kind") or _kind(network), _QUANTIZED_NOISE)
    source = SOURCES[path.suffix](path, given, tuned=False)
    zeros = {binding.name: binding.info.quantization.offset for binding in network.outputs if binding.info.quantization}
    shapes = {binding.name: binding.info.shape for binding in network.inputs}
    for inputs, wanted in telling_samples(source, shapes, entry, folder):
        second = SOURCES[path.suffix](path, given, tuned=True)(inputs) if floor else wanted
        spreads = {name: noise_share(second[name], want, zeros.get(name, 0)) for name, want in wanted.items()}
        noise = {name: np.inf if spread > 0.25 else max(floor, 2.5 * spread) for name, spread in spreads.items()}
        if (outcome := judged(runner, file, inputs, wanted, noise)).kind != "right":
            break
    return outcome


def _outcome(entry: Mapping[str, Any], folder: Path, file: Path, runner: Runner, target: str) -> Outcome:
    try:
        ranges = {name: (low, end - 1) for name, (low, end) in entry.get("int_ranges", {}).items()}
        samples = armnnc.VerifyOptions(ranges=ranges)
        armnnc.convert(folder / entry["file"], file, shapes=entry.get("shapes"), target=target, verification=samples)
    except armnnc.InternalError as error:
        return Outcome("CRASH", str(error))
    except armnnc.ArmnncError as error:
        return Outcome("refused", str(error))
    return _judged_file(entry, folder, file, runner)


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    entries = [entry for entry in entries_of(options.folder) if fnmatch(entry["file"], options.only)]
    with started(options) as runner, tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "model.armnn")
        outcomes = ((each["file"], _outcome(each, options.folder, file, runner, options.target)) for each in entries)
        return summarize(outcomes, options.at_least)


if __name__ == "__main__":
    sys.exit(main())
