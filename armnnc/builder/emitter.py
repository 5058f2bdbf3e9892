"""Adds layers to a draft, folding those whose inputs are all constant and sharing those that repeat."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from armnnc import network as nn
from armnnc.builder.assumptions import Assumptions
from armnnc.builder.draft import Draft
from armnnc.errors import TooLargeError
from armnnc.limits import MAX_LAYERS, MAX_TENSOR_BYTES, MAX_TOTAL_FOLDED_BYTES, check_folded_size
from armnnc.network import ConstTensor, DataType, Descriptor, Layer, Quantization, TensorInfo, Value
from armnnc.network.graph import NO_ORIGIN, Origin, infer_outputs
from armnnc.network.tensor import Array, DeferredTensor
from armnnc.reference.evaluate import evaluate
from armnnc.reference.numbers import decode
from armnnc.target import Target

F32, F16, I32, I64, BOOL = DataType.Float32, DataType.Float16, DataType.Signed32, DataType.Signed64, DataType.Boolean
SMALL_BYTES = 1 << 16

_SHARED_BYTES = 1 << 14
_MAX_DEFERRED_DEPTH = 6
# Superseded layers stay in the list until a pass prunes them, so it may outgrow the file's limit.
_MAX_DRAFT_LAYERS = 4 * MAX_LAYERS
_KEEPS_STORED_FORM = (nn.ReshapeDescriptor, nn.TransposeDescriptor, nn.SliceDescriptor, nn.StridedSliceDescriptor)


class Emitter:
    def __init__(self, draft: Draft | None = None) -> None:
        self.draft = draft or Draft()
        self.assumptions = Assumptions()
        self._origin, self._in_float16 = NO_ORIGIN, False
        self._may_be_discarded = False
        self._known: dict[Hashable, tuple[Value, ...]] = {}
        self._folded_bytes = 0

    @property
    def target(self) -> Target:
        return self.draft.target

    @property
    def origin(self) -> Origin:
        return self._origin

    @property
    def in_float16(self) -> bool:
        return self._in_float16

    @property
    def may_be_discarded(self) -> bool:
        return self._may_be_discarded

    @contextmanager
    def speculating(self) -> Iterator[None]:
        """The source may skip what is made in this block. The file runs it anyway, so it must bear any operands."""
        outer, self._may_be_discarded = self._may_be_discarded, True
        narrowed = self.assumptions.narrowed
        try:
            yield
        finally:
            self._may_be_discarded = outer
            self.assumptions.narrow(narrowed)

    @contextmanager
    def lowering(self, origin: Origin) -> Iterator[None]:
        """The layers made in this block stand for that node of the source."""
        outer, self._origin = self._origin, origin
        try:
            yield
        finally:
            self._origin = outer

    @contextmanager
    def precision(self, *, float16: bool) -> Iterator[None]:
        """Says whether the source computes the layers made in this block in float16."""
        outer, self._in_float16 = self._in_float16, float16
        try:
            yield
        finally:
            self._in_float16 = outer

    @contextmanager
    def replacing(self, layer: Layer) -> Iterator[None]:
        """The layers made in this block have that layer's origin and precision."""
        outer = self._origin, self._in_float16
        self._origin, self._in_float16 = layer.origin, layer.in_float16
        try:
            yield
        finally:
            self._origin, self._in_float16 = outer

    def constant(self, data: Any, data_type: DataType | None = None, quantization: Quantization | None = None) -> Value:
        """Floats other than float16 become Float32 unless told otherwise."""
        array = np.asarray(data)
        data_type = (F32 if array.dtype == np.float64 else DataType.of(array.dtype)) if data_type is None else data_type
        with np.errstate(all="ignore"):
            array = array.astype(data_type.dtype, copy=False)
        info = TensorInfo(array.shape, data_type, quantization)
        value = Value(info, constant=ConstTensor(info, array))
        if array.nbytes <= _SHARED_BYTES:
            return self._known.setdefault((info, array.tobytes()), (value,))[0]
        if array.flags.writeable:
            return value
        # Several tensors of a source may view one buffer of its file.
        return self._known.setdefault((info, array.ctypes.data, array.strides), (value,))[0]

    def remember(self, key: Hashable, make: Callable[[], Value]) -> Value:
        """What `make` gave the first time for this key, so that a constant which is used again is stored once."""
        if key not in self._known:
            self._known[key] = (make(),)
        return self._known[key][0]

    def full(self, shape: Sequence[int], fill: Any, data_type: DataType = F32) -> Value:
        self.charge(TensorInfo(shape, data_type).num_bytes)
        return self.constant(np.broadcast_to(np.asarray(fill, data_type.dtype), tuple(shape)), data_type)

    def charge(self, num_bytes: int) -> None:
        """Call before computing a constant whose size the model dictates."""
        check_folded_size(num_bytes)
        self._folded_bytes += num_bytes
        if self._folded_bytes > MAX_TOTAL_FOLDED_BYTES:
            raise TooLargeError(f"computed constants exceed {MAX_TOTAL_FOLDED_BYTES:,} bytes in all")

    def recast(self, x: Value, info: TensorInfo, shift: int = 0) -> Value:
        """A constant's stored numbers, plus `shift`, under another type, shape or quantisation."""

        def compute() -> Array:
            return (x.data.astype(np.int32) + shift if shift else x.data).reshape(info.shape)

        return self.remember((x, info, shift), lambda: self.derived(info, compute, x))

    def derived(self, info: TensorInfo, compute: Callable[[], Array], *sources: Value) -> Value:
        """A constant computed from others: at once if it is small, otherwise whenever it is needed."""
        if info.num_elements > sum(source.size for source in sources):
            self.charge(info.num_bytes)
        tensor = DeferredTensor(info, compute, 1 + max(source.constant.depth for source in sources if source.constant))
        if info.num_bytes > SMALL_BYTES and tensor.depth <= _MAX_DEFERRED_DEPTH:
            return Value(info, constant=tensor)
        return self.constant(tensor.data, info.data_type, info.quantization)

    def dequantize(self, x: Value) -> Value:
        """The real values of `x`; a tensor that is not quantised is returned as it is."""
        if x.quantization is None:
            return x
        if not x.is_constant:
            return self.emit(nn.DequantizeDescriptor(), x)
        return self.remember(x, lambda: self._decoded(x))

    def _decoded(self, x: Value) -> Value:
        real = Value(x.info.with_type(F32))
        real.constant = self.derived(real.info, lambda: decode(x.info, x.data), x).constant
        real.stored = x
        return real

    def emit(
        self,
        descriptor: Descriptor,
        *inputs: Value,
        data_type: DataType | None = None,
        quantization: Quantization | None = None,
    ) -> Value:
        """The output of a layer that has one. `data_type` and `quantization` replace the inferred ones."""
        (info,) = infer_outputs(descriptor, inputs)
        info = info if data_type is None else info.with_type(data_type, quantization)
        return self.emit_stated(descriptor, inputs, (info,))[0]

    def like(self, model: Value, descriptor: Descriptor, *inputs: Value) -> Value:
        """A layer whose output has the type and quantisation of `model`."""
        return self.emit(descriptor, *inputs, data_type=model.data_type, quantization=model.quantization)

    def emit_stated(
        self, descriptor: Descriptor, inputs: Sequence[Value], infos: Sequence[TensorInfo]
    ) -> tuple[Value, ...]:
        key = descriptor, *inputs, *infos
        if (outputs := self._known.get(key)) is None:
            folded = self._fold(descriptor, inputs, infos[0]) if len(infos) == 1 else None
            outputs = self._known[key] = (folded,) if folded else self.append(descriptor, inputs, infos)
        return outputs

    def append(self, descriptor: Descriptor, inputs: Sequence[Value], infos: Sequence[TensorInfo]) -> tuple[Value, ...]:
        """Adds the layer as it is."""
        layers = self.draft.network.layers
        if len(layers) >= _MAX_DRAFT_LAYERS:
            raise TooLargeError(f"needs more layers than the {MAX_LAYERS:,} that Arm NN loads")
        for info in infos:
            if info.num_bytes > MAX_TENSOR_BYTES:
                raise TooLargeError(f"a tensor of shape {list(info.shape)} exceeds Arm NN's limit of 4 GiB")
        layers.append(Layer(descriptor, inputs, infos, origin=self._origin))
        layers[-1].in_float16 = self._in_float16
        return layers[-1].outputs

    def pinned(self, descriptor: Descriptor, inputs: Sequence[Value], info: TensorInfo) -> Value:
        """Adds a layer that every later pass must leave as it is."""
        (output,) = self.append(descriptor, inputs, [info])
        self.draft.network.layers[-1].pinned = True
        return output

    def _fold(self, descriptor: Descriptor, inputs: Sequence[Value], info: TensorInfo) -> Value | None:
        if not info.num_elements:
            return self.constant(np.empty(info.shape, info.data_type.dtype), info.data_type, info.quantization)
        tensors = [value.constant for value in inputs if value.constant]
        if len(tensors) < len(inputs):
            return None
        if isinstance(descriptor, _KEEPS_STORED_FORM):
            source = inputs[0].stored or inputs[0]
            if source.quantization:
                moved = self._move_quantized(descriptor, source, info)
                return self.dequantize(moved) if inputs[0].stored else moved
        return self.derived(info, lambda: evaluate(descriptor, tensors, [info], exact_integers=True)[0], *inputs)

    def _move_quantized(self, descriptor: Descriptor, x: Value, output: TensorInfo) -> Value:
        """Moves a quantised constant, following its per-axis scales. It turns float if they lose their axis."""

        def move(array: Array) -> Array:
            info = TensorInfo(x.shape, DataType.of(array.dtype))
            return evaluate(descriptor, [ConstTensor(info, array)], [info.with_shape(output.shape)])[0]

        quantization = x.quantization
        if quantization and quantization.axis is not None:
            scales = move(np.broadcast_to(quantization.broadcast_scales(x.rank), x.shape))
            corner = (0,) * scales.ndim
            lines = [np.moveaxis(scales, axis, -1)[corner[1:]] for axis in range(scales.ndim)]
            axis = next((axis for axis, line in enumerate(lines) if (line != line[0]).any()), None)
            quantization = (
                Quantization.per_tensor(scales[corner]) if axis is None else Quantization.per_axis(lines[axis], axis)
            )
            if (scales != quantization.broadcast_scales(scales.ndim)).any():
                return self.derived(output.with_type(F32), lambda: move(decode(x.info, x.data)), x)
        return self.derived(output.with_type(x.data_type, quantization), lambda: move(x.data), x)
