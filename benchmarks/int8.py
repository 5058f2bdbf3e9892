"""What --int8 keeps of trained networks' answers, beside ONNX Runtime's quantisers, and what it saves on CpuAcc.

The folder holds NAME.onnx, NAME.calibration.npz and NAME.test.npz, as `benchmarks.trained_models` writes them.
A figure is the mean cosine for an embedding, and else the share of rows whose highest score is the float model's.
"""

import argparse
import logging
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime
from onnxruntime import quantization

import armnnc
from armnnc.runner.measuring import cost

Sample = dict[str, np.ndarray]
EMBEDDINGS = ("minilm",)
QUANTIZERS = ("armnnc", "static", "dynamic")


def samples_in(path: Path) -> list[Sample]:
    arrays = dict(np.load(path))
    return [{name: row[None] for name, row in zip(arrays, rows)} for rows in zip(*arrays.values())]


def in_onnx_runtime(model: Path, samples: list[Sample]) -> np.ndarray:
    """Unfused, since its kernels for int8 weights saturate on x86 without VNNI."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model, options)
    return np.concatenate([session.run(None, sample)[0] for sample in samples])


class Reader(quantization.CalibrationDataReader):
    def __init__(self, samples: list[Sample]) -> None:
        self._samples = iter(samples)

    def get_next(self) -> Sample | None:
        return next(self._samples, None)


def with_onnx_runtime(source: Path, method: str, tests: list[Sample], folder: Path) -> np.ndarray:
    """Per channel, and only the products, so that norms and functions stay in float."""
    quantized, products = folder / f"{method}.onnx", ["Conv", "MatMul", "Gemm"]
    if method == "static":
        reader = Reader(samples_in(source.with_suffix(".calibration.npz")))
        quantization.quantize_static(source, quantized, reader, per_channel=True, op_types_to_quantize=products)
    else:
        unsigned = quantization.QuantType.QUInt8  # whose kernels do not saturate
        quantization.quantize_dynamic(source, quantized, products, per_channel=True, weight_type=unsigned)
    return in_onnx_runtime(quantized, tests)


def with_armnnc(source: Path, tests: list[Sample], folder: Path) -> tuple[np.ndarray, str]:
    """Its outputs, and its shares of the float file's instructions and size."""
    plain, small = folder / "float.armnn", folder / "int8.armnn"
    armnnc.convert(source, plain, verify=False)
    data = armnnc.VerifyOptions(data=[source.with_suffix(".calibration.npz")])
    armnnc.convert(source, small, int8=True, verification=data)
    network = armnnc.load(small)
    outputs = np.concatenate([next(iter(armnnc.run(network, sample).values())) for sample in tests])
    ours, theirs = (cost(file, "CpuAcc")[0] for file in (small, plain))
    return (
        outputs,
        f"{ours / theirs:.2f}x the instructions, {small.stat().st_size / plain.stat().st_size:.2f}x the size",
    )


def mean_cosine(got: np.ndarray, want: np.ndarray) -> float:
    return float(np.mean((got * want).sum(-1) / np.linalg.norm(got, axis=-1) / np.linalg.norm(want, axis=-1)))


def agreement(got: np.ndarray, want: np.ndarray) -> float:
    return float(np.mean(got.argmax(-1) == want.argmax(-1)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default="*", metavar="PATTERN", help="of the models' names")
    parser.add_argument("--quantizers", nargs="+", default=QUANTIZERS, choices=QUANTIZERS)
    given = parser.parse_args()
    logging.disable(logging.WARNING)
    for source in sorted(given.folder.glob(f"{given.only}.onnx")):
        tests = samples_in(source.with_suffix(".test.npz"))
        want = in_onnx_runtime(source, tests)
        kept: Callable[[np.ndarray, np.ndarray], float] = mean_cosine if source.stem in EMBEDDINGS else agreement
        for quantizer in given.quantizers:
            with tempfile.TemporaryDirectory() as folder:
                if quantizer == "armnnc":
                    got, savings = with_armnnc(source, tests, Path(folder))
                else:
                    got, savings = with_onnx_runtime(source, quantizer, tests, Path(folder)), ""
            print(f"{source.stem:20}{quantizer:9}keeps {kept(got, want):.3f}  {savings}", flush=True)


if __name__ == "__main__":
    main()
