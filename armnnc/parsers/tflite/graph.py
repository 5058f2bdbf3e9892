"""A TfLite subgraph, as the driver sees it."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from math import prod
from typing import Any

from armnnc.builder import Builder
from armnnc.builder.emitter import F16, F32, I32
from armnnc.errors import InvalidModelError, UnsupportedModelError
from armnnc.network import Quantization, TensorInfo, Value
from armnnc.network.shapes import require
from armnnc.parsers.operands import are_plain, empty_operand
from armnnc.parsers.registry import NOT_CONVERTED, Lowering
from armnnc.parsers.scope import Lowerable, Scope
from armnnc.parsers.source import Node, Port, Precision
from armnnc.parsers.tflite.checker import objection
from armnnc.parsers.tflite.context import Complex, Context, stored_as, tflite_op
from armnnc.parsers.tflite.ignored_scales import quantized_as, warn_of_ignored_scales
from armnnc.parsers.tflite.metadata import METADATA_NAME, normalization_of
from armnnc.parsers.tflite.reader import PACKED_TYPES, Model, Signature
from armnnc.parsers.tflite.tensors import constant_of, data_type_of, quantization_of
from armnnc.parsers.traits import OpTrait

_COMPILED = {
    "ethos-u": (
        "the model was compiled for an Ethos-U NPU by Vela; convert the .tflite file that went into Vela instead"
    ),
    "edgetpu-custom-op": (
        "the model was compiled for an Edge TPU; convert the .tflite file that went into edgetpu_compiler instead"
    ),
}
_FLEX = "it is a Flex (Select TF) operator; export the model with target_spec.supported_ops = [TFLITE_BUILTINS] only"


class TfLiteGraph(Lowerable):
    format = "tflite"

    def __init__(self, model: Model, index: int, *, chosen: bool = True, signature: Signature | None = None) -> None:
        self.model, self.index, self.chosen = model, index, chosen
        self.declared, self.inputs, self.outputs, nodes = model.subgraph(index)
        self.nodes = [node._replace(properties=tflite_op.properties_of(node.operator)) for node in nodes]
        if any(node.operator in _COMPILED for node in self.nodes):
            # A compiled operator reads scratch tensors that nothing makes.
            made = {*self.inputs, *(key for node in self.nodes for key in node.writes)}
            self.nodes = [
                node._replace(inputs=tuple(key for key in node.reads if key in made))
                if node.operator in _COMPILED
                else node
                for node in self.nodes
            ]
        self._others: dict[int, TfLiteGraph] = {}
        own = (each for each in model.signatures.values() if each.subgraph == index)
        self._signature = signature or next(own, Signature(index, {}, {}))

    def signature(self) -> tuple[dict[str, str], dict[str, str]]:
        def keyed(positions: dict[str, int], ends: list[str]) -> dict[str, str]:
            keys = {self.declared[key].position: key for key in ends}
            return {name: keys[position] for name, position in positions.items() if position in keys}

        return keyed(self._signature.inputs, self.inputs), keyed(self._signature.outputs, self.outputs)

    def picture_scale(self, key: str) -> tuple[list[float], list[float]] | None:
        if self.index or key not in self.inputs:
            return None
        with suppress(InvalidModelError):
            return normalization_of(self.model.metadata(METADATA_NAME), self.inputs.index(key))
        return None

    def tensors(self) -> Iterable[str]:
        return self.declared

    def remarks(self) -> list[str]:
        if self.chosen or len(self.model.signatures) < 2:
            return []
        names = ", ".join(map(repr, self.model.signatures))
        return [
            f"the model has several signatures ({names}); this is its first subgraph, and --signature picks another"
        ]

    def port(self, key: str) -> Port:
        tensor = self.declared[key]
        shape = tuple("" if min(sizes) < 0 else sizes[0] for sizes in zip(tensor.shape, tensor.signature))
        name = tensor.name if key in self.inputs or key in self.outputs else key
        known_as = next((alias for ends in self.signature() for alias, end in ends.items() if end == key), "")
        return Port(name, shape, tensor.type_name.lower(), data_type_of(tensor), quantization_of(tensor), known_as)

    def is_given(self, key: str) -> bool:
        tensor = self.declared[key]
        return bool(tensor.content.size or tensor.is_variable or tensor.sparsity or not prod(tensor.shape))

    def given(self, scope: Scope, key: str) -> Value:
        b, tensor = scope.b, self.declared[key]
        if not tensor.is_variable:
            return constant_of(b, tensor, self.declared.values())
        data_type, quantization = data_type_of(tensor), quantization_of(tensor)
        if data_type is None:
            raise UnsupportedModelError(f"Arm NN has no {tensor.type_name.lower()} tensors")
        # As TfLite resets it: int8 to its zero point, everything else to zero bytes.
        zero = b.full(
            tensor.shape, quantization.offset if quantization and tensor.type_name == "INT8" else 0, data_type
        )
        return scope.conversion.state.read(b, key, b.restate(zero, quantization))

    def placeholder(self, b: Builder, key: str) -> Value | None:
        tensor, data_type = self.declared[key], data_type_of(self.declared[key])
        if data_type is None or min(tensor.signature + tensor.shape, default=0) <= 0:
            return None
        return Value(TensorInfo(tensor.shape, data_type, quantization_of(tensor)))

    def binding_id(self, key: str, position: int) -> int:
        return self.declared[key].position * 256 + self.index

    def _lowering(self, node: Node) -> Lowering:
        if found := tflite_op.find(node.operator):
            return found
        if node.operator.startswith("BUILTIN_"):
            raise UnsupportedModelError("this operator is newer than the TfLite schema that armnnc knows")
        if node.operator == "STABLEHLO_RNG_BIT_GENERATOR":
            raise UnsupportedModelError("Arm NN has no unsigned 32-bit tensors; make the random numbers an input")
        if node.operator.startswith("STABLEHLO_"):
            raise UnsupportedModelError("LiteRT itself has no kernel for this StableHLO operator")
        if not node.raw.is_custom:
            raise UnsupportedModelError(NOT_CONVERTED)
        reason = (
            _FLEX if node.operator.startswith("Flex") else "it is a custom operator, whose code is not in the model"
        )
        raise UnsupportedModelError(_COMPILED.get(node.operator, reason))

    def check(self, node: Node) -> None:
        self._lowering(node).check_attributes(node.raw.options.stated)
        require(None not in node.outputs, "one of its outputs is no tensor")

    def why_malformed(self, node: Node, inputs: list[Value | None]) -> str | None:
        if not are_plain(inputs):
            return None
        return objection(node, inputs) or empty_operand(tflite_op.find(node.operator), inputs)

    def _other(self, index: int) -> "TfLiteGraph":
        if index not in self._others:
            self._others[index] = TfLiteGraph(self.model, index)
        return self._others[index]

    def _is_hybrid(self, node: Node) -> bool:
        if (
            OpTrait.WEIGHTED not in node.traits
            or not node.writes
            or self.declared[node.writes[0]].type_name != "FLOAT32"
        ):
            return False
        return any(self.declared[key].type_name in (*PACKED_TYPES, "INT8", "UINT8") for key in node.reads)

    def lower(self, scope: Scope, node: Node, inputs: list[Value | None]) -> Sequence[Value | None]:
        self.check(node)
        b, lowering = scope.b, self._lowering(node)
        options = {name: value for name, value in node.raw.options.values.items() if name in lowering.attributes}
        context = Context(scope, node, self.declared, self._other)
        if OpTrait.VERBATIM in lowering.traits:
            return lowering(b, inputs, options, context)
        outputs = [self.declared[key] if key and key in scope.read else None for key in node.outputs]
        if any(isinstance(value, Complex) for value in inputs):
            if OpTrait.STORED not in lowering.traits:
                raise UnsupportedModelError("Arm NN has no complex arithmetic")
            real = lowering(b, [x.real if isinstance(x, Complex) else x for x in inputs], options, context)
            imaginary = lowering(b, [x.imaginary if isinstance(x, Complex) else x for x in inputs], options, context)
            # A CAST keeps the real part.
            return real if node.operator == "CAST" else list(map(Complex, real, imaginary))
        wanted = self.quantization(node.writes[0]) if node.writes else None
        if wanted and wanted.axis is None and OpTrait.ONE_SCALE in lowering.traits:
            inputs = quantized_as(b, inputs, wanted)
        if wanted and OpTrait.ON_INTEGERS in lowering.traits:
            if OpTrait.ONE_SCALE not in lowering.traits:
                warn_of_ignored_scales(b)
            (result,) = lowering(b, [x and (b.cast(x, I32) if x.quantization else x) for x in inputs], options, context)
            return [b.restate(b.cast(result, context.output_type()), wanted)]
        if OpTrait.STORED in lowering.traits:
            results = lowering(b, inputs, options, context)
            return [tensor and b.restate(value, quantization_of(tensor)) for value, tensor in zip(results, outputs)]
        if self._is_hybrid(node):
            b.draft.note(
                "warning",
                "the model has integer weights in float operators, which Arm NN lacks: they are stored as float32, so "
                "the file grows, and results differ slightly from TfLite's, which quantises activations at run time",
            )
        if self._overflows(node):
            b.draft.note(
                "warning",
                f"{node.location} has so small an output scale that TfLite's arithmetic overflows; "
                "all its values are about 0, and they are not compared",
            )
        with b.precision(float16=any(tensor and tensor.type_name == "FLOAT16" for tensor in outputs)):
            reals = [x and (b.cast(x, F32) if x.data_type is F16 else b.dequantize(x)) for x in inputs]
            results = lowering(b, reals, options, context)
            return [tensor and value and stored_as(b, value, tensor) for value, tensor in zip(results, outputs)]

    def quantization(self, key: str) -> Quantization | None:
        return quantization_of(self.declared[key])

    def rounds(self, node: Node) -> bool:
        return OpTrait.STORED not in node.traits and any(map(self.quantization, node.writes))

    def attributes(self, node: Node) -> dict[str, Any]:
        values = node.raw.options.values.items()
        return {name: value.decode(errors="replace") if isinstance(value, bytes) else value for name, value in values}

    def data_files(self) -> list[str]:
        return list(self.model.data_files.mapped)

    def weight_bytes(self) -> int:
        return sum(tensor.content.size for tensor in self.declared.values())

    def _overflows(self, node: Node) -> bool:
        if OpTrait.RESCALES_PRODUCT not in node.traits or not node.writes:
            return False
        scales = [float(self.declared[key].scales.max(initial=0)) for key in (*node.reads[:2], node.writes[0])]
        return 0 < scales[-1] * 2.0**31 < prod(scales[:-1])

    def _resize_drifts(self, node: Node) -> bool:
        """TfLite's integer kernel steps through the image in 1/1024 of a pixel."""
        corners = 1 if node.raw.options.values.get("align_corners") else 0
        sizes = zip(self.declared[node.reads[0]].shape[1:3], self.declared[node.writes[0]].shape[1:3])
        return any(1024 * (given - corners) % max(target - corners, 1) for given, target in sizes)

    def precision(self, node: Node, depth: int = 0) -> Precision:
        options = node.raw.options.values
        subgraphs = [index for name, index in options.items() if name.endswith("_subgraph_index")]
        subgraphs += options.get("branch_subgraph_indices", ())
        if subgraphs and node.writes and OpTrait.VERBATIM in node.traits and depth < 4:
            called = list(map(self._other, subgraphs))
            if any(
                quantization_of(graph.declared[key]) for graph in called for each in graph.nodes for key in each.writes
            ):
                return Precision.Accumulated
            return max(
                (graph.precision(each, depth + 1) for graph in called for each in graph.nodes), default=Precision.Plain
            )
        type_name = self.declared[node.writes[0]].type_name if node.writes else ""
        is_integer = type_name in ("INT8", "UINT8", "INT16")
        if self._overflows(node):
            return Precision.Overflowing
        if OpTrait.RECURRENT in node.traits and (is_integer or self._is_hybrid(node)):
            return Precision.Recurrent
        if self._is_hybrid(node):
            return Precision.Dynamic
        if node.operator == "RESIZE_BILINEAR" and is_integer and self._resize_drifts(node):
            return Precision.Accumulated
        if (OpTrait.TABULATED in node.traits and is_integer) or (node.operator, type_name) == ("QUANTIZE", "INT32"):
            return Precision.Tabulated
        return Precision.Half if type_name == "FLOAT16" and node.operator != "DENSIFY" else Precision.Plain
