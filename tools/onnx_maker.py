"""Writes ONNX models node by node."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper


class OnnxMaker:
    def __init__(self, opset: int = 20) -> None:
        self.opset = opset
        self.graph = onnx.GraphProto(name="graph")

    def input(self, name: str, shape: Sequence[int | str | None], dtype: str = "float32") -> str:
        self.graph.input.append(
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)
        )
        return name

    def constant(self, data: Any) -> str:
        """Python's floats become float32, and its integers int64."""
        array = np.asarray(data)
        if array.dtype == np.float64 and not isinstance(data, np.ndarray | np.generic):
            array = array.astype(np.float32)
        self.graph.initializer.append(numpy_helper.from_array(array, f"constant{len(self.graph.initializer)}"))
        return self.graph.initializer[-1].name

    def op(self, operator: str, *inputs: Any, out: str | int = 1, **attributes: Any) -> Any:
        """Inputs that are no name are constants. `out` is the output's name, or a number of outputs."""
        domain, _, kind = operator.rpartition(".")
        names = ["" if given is None else given if isinstance(given, str) else self.constant(given) for given in inputs]
        stem = f"{kind.lower()}{len(self.graph.node)}"
        outputs = [out] if isinstance(out, str) else [stem] if out == 1 else [f"{stem}_{index}" for index in range(out)]
        self.graph.node.append(helper.make_node(kind, names, outputs, domain=domain, **attributes))
        return outputs[0] if len(outputs) == 1 else outputs

    @staticmethod
    def _version_of(node: onnx.NodeProto) -> int:
        """Opset 5 of ai.onnx.ml has one operator for trees in place of two."""
        return 1 if node.domain != "ai.onnx.ml" else 5 if node.op_type == "TreeEnsemble" else 4

    def model(self, *outputs: str) -> onnx.ModelProto:
        versions = {node.domain: self._version_of(node) for node in self.graph.node} | {"": self.opset}
        opsets = [helper.make_opsetid(domain, version) for domain, version in sorted(versions.items())]
        model = helper.make_model(self.graph, opset_imports=opsets, ir_version=10)
        model.graph.output.extend(map(helper.make_empty_tensor_value_info, outputs))
        return model

    def pack(self, *outputs: str, infer_shapes: bool = False) -> bytes:
        model = self.model(*outputs)
        return (onnx.shape_inference.infer_shapes(model) if infer_shapes else model).SerializeToString()
