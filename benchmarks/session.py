"""What a run through a Session costs beyond the inference itself: python -m benchmarks.session

That depends on the bindings alone. A whole MobileNet's time on CpuRef varies by far more than it, so the networks
here have a MobileNet's bindings round one cheap layer.
"""

import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

import armnnc
from armnnc import network as nn
from armnnc.runner.building import debian_runner

PICTURE, CLASSES, RUNS = (1, 224, 224, 3), 1001, 500
BYTES = nn.TensorInfo(PICTURE, nn.DataType.QAsymmU8, nn.Quantization.per_tensor(1 / 128, 128))
CASES = {
    "float32": (nn.TensorInfo(PICTURE), np.float32),
    "uint8": (BYTES, np.uint8),
    "uint8, given and taken as real values": (BYTES, np.float32),
}


def _save_network(info: nn.TensorInfo, path: Path) -> None:
    network = nn.Network()
    flat = network.add_layer(nn.ReshapeDescriptor((1, info.num_elements)), network.add_input("image", info)).output
    network.add_output("scores", network.add_layer(nn.SliceDescriptor((0, 0), (1, CLASSES)), flat).output)
    armnnc.save(network, path)


def _milliseconds(session: armnnc.Session, picture: np.ndarray) -> float:
    start = time.perf_counter()
    session.run({"image": picture})
    return (time.perf_counter() - start) * 1000


def main() -> None:
    runner = debian_runner()
    with tempfile.TemporaryDirectory() as folder:
        for name, (info, dtype) in CASES.items():
            _save_network(info, file := Path(folder, "model.armnn"))
            picture = np.random.default_rng(0).random(PICTURE).astype(dtype)
            inference = armnnc.profile(file, runner, runs=RUNS).median
            with armnnc.Session(file, runner=runner, dequantize=dtype is np.float32) as session:
                whole = statistics.median(_milliseconds(session, picture) for _ in range(RUNS))
            print(f"{name}: {whole - inference:.2f} ms more than the inference's {inference:.2f} ms")


if __name__ == "__main__":
    main()
