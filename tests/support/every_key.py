"""A model whose conversion records everything that 0.2.0 could record.

`tests/data/stored-0.2.armnn` and its report were made by running this module with that release.
"""

from pathlib import Path

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

import armnnc
from tools.tflite_maker import Maker, Spec


def _graph():
    m, rng = Maker(), np.random.RandomState(0)

    def given(name, *shape):
        return m.input(Spec(shape, name=name))

    def normal(*shape):
        return rng.normal(size=shape).astype("f4")

    steps = {"stride_h": 1, "stride_w": 1, "padding": 1}
    gains = np.float32([1, 1, 8, 0.2]).reshape(4, 1, 1, 1)
    inner = Spec((1, 4, 4, 4), name="inner")
    m.op("CONV_2D", given("frame", 1, 6, 6, 3), gains * normal(4, 3, 3, 3), normal(4) / 9, out=inner, **steps)
    features = Spec((1, 4, 4, 2), name="features")
    m.op("CONV_2D", m.op("RELU", inner, out=Spec(inner.shape)), normal(2, 1, 1, 4), normal(2), out=features, **steps)
    noise = m.op("RANDOM_UNIFORM", [1, 1, 4], out=Spec((1, 1, 4), name="noise"))
    token = m.op("NEG", given("raw", 1, 1, 4), out=Spec((1, 1, 4), name="token"))
    newest = m.op("ADD", m.op("MUL", token, given("gain", 1), out=Spec((1, 1, 4))), noise, out=Spec((1, 1, 4)))
    present = m.op("CONCATENATION", given("past", 1, 3, 4), newest, axis=1, out=Spec((1, 4, 4), name="present"))
    limits = np.int32(3), np.float32(0.5), np.float32(0.7)
    results = [Spec((3,), "int32"), Spec((), "int32")]
    picks, count = m.op("NON_MAX_SUPPRESSION_V4", given("boxes", 40, 4), given("scores", 40), *limits, out=results)
    length = m.op("RESHAPE", count, [1], out=Spec((1,), "int32"))
    kept = m.op("SLICE", picks, [0], length, out=Spec((1,), "int32", name="kept", signature=(-1,)))
    m.output(features, present, kept, m.op("ABS", features, out=Spec(features.shape, name="unused")))
    return m.pack()


def source():
    model = schema.ModelT.InitFromPackedBuf(_graph(), 0)
    graph = model.subgraphs[0]
    ends = [
        [schema.TensorMapT(name, int(indices[0]))]
        for name, indices in (("image", graph.inputs), ("map", graph.outputs))
    ]
    model.signatureDefs = [schema.SignatureDefT(*ends, "serving_default", 0)]
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def data():
    rng = np.random.RandomState(1)
    shapes = {"token": (1, 4), "past": (3, 4), "noise": (1, 4), "boxes": (40, 4), "scores": (40,)}
    arrays = {name: rng.uniform(-1, 1, (24, *shape)).astype("f4") for name, shape in shapes.items()}
    return arrays | {"image": rng.randint(0, 256, (24, 6, 6, 3)).astype("u1")}


if __name__ == "__main__":
    Path("every_key.tflite").write_bytes(source())
    np.savez("every_key.npz", **data())
    report = armnnc.convert(
        "every_key.tflite",
        "stored-0.2.armnn",
        cut_inputs=["token"],
        cut_outputs=["features", "present", "kept"],
        set_inputs={"gain": 2.0},
        kv_cache={"present": "past"},
        max_rows=3,
        max_candidates=20,
        signature_names=True,
        pixels={"image": "bgr"},
        int8=True,
        strict=True,
        verification=armnnc.VerifyOptions(data=["every_key.npz"], mean=[127.5], std=[127.5]),
    )
    armnnc.write_report(report, "stored-0.2.json")
