"""Makes the benchmark's models in a folder. It runs apart, since a child's peak memory starts at its parent's size."""

import sys
from pathlib import Path

import numpy as np

from tools.networks import bidirectional_lstm, convolution_stack, detector_like, mobilenet_like, resnet_like, vit_like

MOBILENET_WIDTHS = [32, 64, 128, 128, 256, 256, 512, 512, 512, 512, 512, 512, 1024]
MODELS = {
    # 4.9 billion multiply-accumulates; ResNet-50, of the same size, has 4.1.
    "100MB.tflite": lambda: convolution_stack(11, 504, 14),
    "1GB.tflite": lambda: convolution_stack(110, 504, 14),
    "500.tflite": lambda: convolution_stack(250, 8, 7),
    "5000.tflite": lambda: convolution_stack(2500, 8, 7),
    "mobilenet.tflite": lambda: mobilenet_like(224, MOBILENET_WIDTHS, quantized=True),
    "resnet.onnx": lambda: resnet_like([(64, 2), (128, 3), (256, 3), (512, 4)], 224),
    "200_steps.onnx": lambda: bidirectional_lstm(200, 48),
    "2000_steps.onnx": lambda: bidirectional_lstm(2000, 48),
    "detector.onnx": lambda: detector_like(640),
    "vit.onnx": lambda: vit_like(12, 768, 224),
}
INPUTS = {
    "100MB": ((1, 14, 14, 504), "f4"),
    "mobilenet": ((1, 224, 224, 3), "i1"),
    "detector": ((1, 3, 640, 640), "f4"),
}


def main(folder: Path) -> None:
    for name, make in MODELS.items():
        if not (folder / name).exists():
            (folder / name).write_bytes(make())
    for name, (shape, dtype) in INPUTS.items():
        values = np.random.default_rng(0).uniform(-99, 99, shape).astype(dtype)
        (folder / name).mkdir(exist_ok=True)
        values.tofile(folder / name / "i0.bin")
        np.save(folder / f"{name}.npy", values)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
