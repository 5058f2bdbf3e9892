"""Runs source models directly, with none of armnnc's verification in between."""

import os
import re

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read on import

import numpy as np
import onnxruntime
from ai_edge_litert.interpreter import Interpreter, OpResolverType

onnxruntime.set_default_logger_severity(4)


def litert(content, *, delegates=False):
    kernels = OpResolverType.AUTO if delegates else OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(model_content=content, experimental_op_resolver_type=kernels)
    interpreter.allocate_tensors()
    return interpreter


def invoke(interpreter, inputs):
    for detail, array in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(detail["index"], array.astype(detail["dtype"]).reshape(detail["shape"]))
    interpreter.invoke()
    return [interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()]


def onnx_session(content):
    options = onnxruntime.SessionOptions()
    # Without VNNI, x86 kernels saturate uint8 x int8 products. The setting against that acts only as an optimisation.
    multiplies_integers = re.search(
        rb"QLinear(Conv|MatMul)|(Conv|MatMul)Integer|QGemm|QuantizeMatMul|QuantizeLSTM", content
    )
    levels = onnxruntime.GraphOptimizationLevel
    options.graph_optimization_level = levels.ORT_ENABLE_EXTENDED if multiplies_integers else levels.ORT_DISABLE_ALL
    options.add_session_config_entry("session.x64quantprecision", "1")
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(content, options)


def run_source(content, inputs):
    if content[4:8] == b"TFL3":
        try:
            return invoke(litert(content), inputs)
        except RuntimeError:  # some operators exist only in XNNPACK
            return invoke(litert(content, delegates=True), inputs)
    session = onnx_session(content)
    feeds = {
        binding.name: np.asarray(array, np.int64 if binding.type == "tensor(int64)" else None).reshape(
            array.shape if binding.shape else ()
        )
        for binding, array in zip(session.get_inputs(), inputs, strict=True)
    }
    # A ZipMap gives a dictionary for each row.
    results = session.run(None, feeds)
    return [np.float32([[*row.values()] for row in each]) if isinstance(each, list) else each for each in results]
