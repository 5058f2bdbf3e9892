"""Small ONNX models from their text, and what their own runtime makes of them."""

import numpy as np
import onnx
import onnxruntime

import armnnc
from tests.support.converting import Converted
from tests.support.oracle import runner

LOWEST = np.float32(-3.4e38)


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype("f4")


class Model(Converted):
    def __init__(self, folder, text, constants=None, *, ranges=None, data=(), **options):
        made = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> graph {text}')
        arrays = (constants or {}).items()
        made.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(value), name) for name, value in arrays)
        verification = armnnc.VerifyOptions(ranges=ranges or {}, data=data)
        super().__init__(folder, made.SerializeToString(), verification=verification, **options)
        self.contract = self.network.contract

    def in_source(self, inputs):
        session = onnxruntime.InferenceSession(self.source)
        return dict(zip((each.name for each in session.get_outputs()), session.run(None, inputs)))

    def session(self, backend="CpuRef", **options):
        return armnnc.Session(self.file, backend=backend, runner=runner(backend), **options)
