"""Converts ONNX's own operator test cases, unverified, and judges each file on the real Arm NN.

Counted are the cases, other than the `_expanded` twins, whose inputs and outputs are non-empty tensors of rank 5 or
less in a type that Arm NN has. Arm NN needs shapes, axes and weights as constants, so a refused case is tried again
with its later integer inputs, and then all later inputs, as initializers.
"""

import sys
import tempfile
import warnings
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases
from onnx.backend.test.case.test_case import TestCase

import armnnc
from armnnc.runner import Runner
from benchmarks.judging import Outcome, Tensors, argument_parser, judged, started, summarize

_TYPES = {np.dtype(name) for name in ["float32", "float16", "int8", "uint8", "int16", "int32", "int64", "bool"]}
_ROUNDING_NOISE = 0.01


def _is_counted(case: TestCase) -> bool:
    inputs, outputs = case.data_sets[0]
    tensors = [*inputs, *outputs]
    plain = all(isinstance(x, np.ndarray | np.generic) and x.dtype in _TYPES and x.ndim <= 5 for x in tensors)
    return bool(plain and inputs and "_expanded" not in case.name and all(x.size for x in [inputs[0], *outputs]))


def _forms(case: TestCase) -> Iterator[tuple[onnx.ModelProto, Tensors]]:
    given = {binding.name: np.asarray(x) for binding, x in zip(case.model.graph.input, case.data_sets[0][0])}
    later = tuple(given)[1:]
    empty = tuple(name for name in later if not given[name].size)
    integers = tuple(name for name in later if given[name].dtype.kind == "i" or name in empty)
    for frozen in dict.fromkeys([empty, integers, later]):
        model = onnx.ModelProto.FromString(case.model.SerializeToString())
        model.graph.initializer.extend(onnx.numpy_helper.from_array(given[name], name) for name in frozen)
        model.ir_version = max(model.ir_version, 4)  # from there on, initializers need not be inputs
        del model.graph.input[:]
        model.graph.input.extend(binding for binding in case.model.graph.input if binding.name not in frozen)
        yield model, {name: x for name, x in given.items() if name not in frozen}


def _outcome(case: TestCase, runner: Runner, folder: Path, target: str) -> Outcome:
    source, file = folder / "case.onnx", folder / "case.armnn"
    wanted = {binding.name: np.asarray(x) for binding, x in zip(case.model.graph.output, case.data_sets[0][1])}
    rounds = any("Quantize" in node.op_type or "QLinear" in node.op_type for node in case.model.graph.node)
    noise = {name: _ROUNDING_NOISE * (rounds or x.dtype == np.float16) for name, x in wanted.items()}
    for model, inputs in _forms(case):
        onnx.save(model, source)
        try:
            armnnc.convert(source, file, verify=False, target=target)
        except armnnc.UnsupportedModelError as error:
            refusal = Outcome("refused", str(error))
        except armnnc.ArmnncError as error:
            return Outcome("CRASH", str(error))
        else:
            return judged(runner, file, inputs, wanted, noise)
    return refusal


def main() -> int:
    options = argument_parser(__doc__).parse_args()
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        cases = [case for case in collect_testcases(None) if fnmatch(case.name, options.only) and _is_counted(case)]
    with started(options) as runner, tempfile.TemporaryDirectory() as folder:
        outcomes = ((case.name, _outcome(case, runner, Path(folder), options.target)) for case in cases)
        return summarize(outcomes, options.at_least)


if __name__ == "__main__":
    sys.exit(main())
