"""Files with the records that earlier releases wrote.

`tests/data/stored-0.3-*.armnn` were made by running this module with release 0.3.0.
"""

from pathlib import Path
from unittest import mock

import numpy as np

import armnnc
from tests.support.streaming import decoder, running_total
from tools.onnx_maker import OnnxMaker

DATA = Path(__file__).parents[1] / "data"


def with_record(network, record, destination):
    """Saves the network with these JSON values as its record."""
    with mock.patch("armnnc.serializer.writer.record_as_json", return_value=record):
        armnnc.save(network, destination)
    return destination


def speech():
    """It predicts a length, draws noise of that length, takes a double, and has 8-bit weights and an empty output."""
    m = OnnxMaker()
    x, ids = m.input("x", (1, 64), "float64"), m.input("ids", (3,), "int64")
    weights = np.random.default_rng(0).integers(-127, 128, (64, 300), "i1")
    wide = m.op("MatMul", m.op("Cast", x, to=1), m.op("DequantizeLinear", weights, np.float32(0.01)), out="wide")
    steps = m.op("Cast", m.op("Range", np.int64(0), m.op("ReduceSum", ids, keepdims=0), np.int64(1), out="steps"), to=1)
    sound = m.op("Add", steps, m.op("RandomNormalLike", steps, out="noise"), out="sound")
    return m.pack(wide, sound, m.op("Slice", x, [0], [0], out="nothing"))


if __name__ == "__main__":
    ranges = armnnc.VerifyOptions(ranges={"ids": (0, 2), "x": (-1, 1)})
    for name, content, options in (
        ("decoder.onnx", decoder(), {"kv_cache": True, "dims": {"past": 4}}),
        ("state.tflite", running_total(), {}),
        ("speech.onnx", speech(), {"max_rows": 6, "verification": ranges}),
    ):
        Path(name).write_bytes(content)
        armnnc.convert(name, DATA / f"stored-0.3-{Path(name).stem}.armnn", **options)
