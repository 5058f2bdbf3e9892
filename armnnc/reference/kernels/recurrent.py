"""The LSTM layers that CpuRef runs."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from armnnc import network as nn
from armnnc.errors import NetworkError
from armnnc.network import DataType, Quantization, Tensor, TensorInfo
from armnnc.network.descriptor import Table
from armnnc.network.shapes import require
from armnnc.network.tensor import Array
from armnnc.reference.kernels.elementwise import sigmoid
from armnnc.reference.numbers import decode, encode
from armnnc.reference.registry import Sees, kernel

_LAYER_NORM_EPSILON = np.float32(1e-8)
_ACTIVATIONS: dict[int, Callable[[Array], Any]] = {
    0: lambda x: x,
    1: lambda x: np.maximum(x, 0),
    3: lambda x: x.clip(0, 6),
    4: np.tanh,
    6: sigmoid,
}


class _Weights(dict[str, Array]):
    def __init__(self, params: Table) -> None:
        super().__init__({name: decode(tensor.info, tensor.data) for name, tensor in vars(params).items() if tensor})

    def __missing__(self, name: str) -> Array:
        raise NetworkError(f"the LSTM lacks {name}")

    def bias(self, gate: str) -> Array:
        return self["cell_bias" if gate == "cell" else f"{gate}_gate_bias"]


def _normalized(x: Array) -> Any:
    variance = np.square(x).mean(-1, keepdims=True) - np.square(x.mean(-1, keepdims=True))
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(np.where(variance == 0, _LAYER_NORM_EPSILON, variance))


def _clipped(x: Array, limit: float) -> Array:
    return np.asarray(x.clip(-limit, limit)) if limit > 0 else x


def _step(layer: nn.LstmDescriptor, weights: _Weights, x: Array, hidden: Array, cell: Array) -> tuple[Array, ...]:
    def gate(name: str, peeked: Array | None) -> Any:
        total = x @ weights[f"input_to_{name}_weights"].T + hidden @ weights[f"recurrent_to_{name}_weights"].T
        if layer.peephole_enabled and peeked is not None:
            total += peeked * weights[f"cell_to_{name}_weights"]
        if layer.layer_norm_enabled:
            total = _normalized(total) * weights[f"{name}_layer_norm_weights"]
        return total + weights.bias(name)

    require(layer.activation_func in _ACTIVATIONS, f"activation {layer.activation_func} is unknown")
    activate = _ACTIVATIONS[layer.activation_func]
    forget = sigmoid(gate("forget", cell))
    admit = 1 - forget if layer.cifg_enabled else sigmoid(gate("input", cell))
    candidate = gate("cell", None)
    cell = _clipped(forget * cell + admit * activate(candidate), layer.clipping_thres_cell)
    # CpuRef activates the cell into the candidate's scratch space, and skips that step for "none".
    squashed = activate(cell) if layer.activation_func else candidate
    gated = output = sigmoid(gate("output", cell)) * squashed
    if layer.projection_enabled:
        output = gated @ weights["projection_weights"].T + weights.get("projection_bias", np.float32(0))
        output = _clipped(output, layer.clipping_thres_proj)
    gates = [squashed, admit, gated] if layer.cifg_enabled else [admit, squashed, forget, gated]
    return np.concatenate(gates).reshape(len(x), -1), output, cell, output


@kernel(nn.LstmDescriptor)
def lstm(layer: nn.LstmDescriptor, x: Array, hidden: Array, cell: Array) -> tuple[Array, ...]:
    return _step(layer, _Weights(layer.params), x, hidden, cell)


@kernel(nn.UnidirectionalSequenceLstmDescriptor)
def sequence_lstm(layer: nn.UnidirectionalSequenceLstmDescriptor, x: Array, hidden: Array, cell: Array) -> Any:
    weights = _Weights(layer.params)
    time_axis = 0 if layer.time_major else 1
    outputs = []
    for step in np.moveaxis(x, time_axis, 0):
        _, hidden, cell, output = _step(layer, weights, step, hidden, cell)
        outputs.append(output)
    return hidden, cell, np.stack(outputs, time_axis)


def _snapped(x: Array, scale: float, offset: int = 0, data_type: DataType = DataType.QSymmS16) -> Array:
    """`x` as it comes back from a quantised scratch buffer."""
    info = TensorInfo(x.shape, data_type, Quantization.per_tensor(scale, offset))
    return decode(info, encode(info, x))


def _accumulated(total: Array, x: Array, matrix: Array, scale: float, offset: int = 0) -> Array:
    # CpuRef rounds the running sum after every product.
    for column in range(x.shape[1]):
        total = _snapped(total + x[:, column, None] * matrix[:, column], scale, offset)
    return total


@kernel(nn.QLstmDescriptor, sees=Sees.Tensors)
def quantized_lstm(layer: nn.QLstmDescriptor, outputs: Sequence[TensorInfo], *inputs: Tensor) -> tuple[Array, ...]:
    weights = _Weights(layer.params)
    x, hidden, cell = (decode(tensor.info, tensor.data) for tensor in inputs)
    x_steps = inputs[0].info.quantization
    cell_steps = outputs[1].quantization
    output_steps = outputs[2].quantization
    if not (x_steps and cell_steps and output_steps):
        raise NetworkError("QLstm takes quantised tensors")
    cell_scale = cell_steps.scale

    def gate(name: str, peeked: Array | None, activate: Callable[[Array], Any]) -> Array:
        scale = getattr(layer, f"{name}_intermediate_scale")
        total = _accumulated(np.zeros_like(cell), x, weights[f"input_to_{name}_weights"], scale)
        total = _accumulated(total, hidden, weights[f"recurrent_to_{name}_weights"], scale)
        if layer.peephole_enabled and peeked is not None:
            total = _snapped(total + peeked * weights[f"cell_to_{name}_weights"], scale)
        # Without layer normalisation, CpuRef adds no bias at all.
        if layer.layer_norm_enabled:
            norm = getattr(layer.params, f"{name}_layer_norm_weights")
            scale = x_steps.scale * norm.info.quantization.scale * 1024
            total = _snapped(_snapped(_normalized(total), scale) * decode(norm.info, norm.data), scale)
            bias = getattr(layer.params, "cell_bias" if name == "cell" else f"{name}_gate_bias").data
            # It adds the bias to a buffer whose scale has changed under it.
            total = _snapped(total / np.float32(scale * 4096), 1 / 4096)
            total = _snapped(total + bias * np.float32(norm.info.quantization.scale / 1024), 1 / 4096)
        return _snapped(activate(total), cell_scale)

    forget = gate("forget", cell, sigmoid)
    admit = _snapped(1 - forget, cell_scale) if layer.cifg_enabled else gate("input", cell, sigmoid)
    cell = _snapped(_snapped(forget * cell, cell_scale) + admit * gate("cell", None, np.tanh), cell_scale)
    cell = _snapped(_clipped(cell, layer.cell_clip), cell_scale)
    output = gate("output", cell, sigmoid) * _snapped(np.tanh(cell), cell_scale)
    output = _snapped(output, layer.hidden_state_scale, layer.hidden_state_zero_point, DataType.QAsymmS8)
    if layer.projection_enabled:
        steps = output_steps.scale, output_steps.offset
        start = _snapped(np.zeros_like(hidden) + weights.get("projection_bias", np.float32(0)), *steps)
        output = _clipped(_accumulated(start, output, weights["projection_weights"], *steps), layer.projection_clip)
    stored = encode(outputs[2], output)
    return encode(outputs[0], decode(outputs[2], stored)), encode(outputs[1], cell), stored
