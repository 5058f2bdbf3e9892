"""Shows a fault of the runtime: what a network should give, what a back end gives, and what `check` says."""

import numpy as np

import armnnc
from armnnc import network as nn
from armnnc.reference.evaluate import evaluate
from tests.support.oracle import run_real


def drawn(network):
    rng = np.random.default_rng(0)
    infos = [binding.info for binding in network.inputs]
    return [
        rng.uniform(*((-3, 3) if info.data_type.is_float else (-128, 127)), info.shape).astype(info.data_type.dtype)
        for info in infos
    ]


def by_the_definitions(network, inputs):
    """Layer by layer, with none of CpuRef's faults."""
    held = {binding.value: nn.Tensor(binding.info, array) for binding, array in zip(network.inputs, inputs)}
    for layer in network.layers:
        operands = [value.constant or held[value] for value in layer.inputs]
        results = evaluate(layer.descriptor, operands, [value.info for value in layer.outputs])
        held |= {value: nn.Tensor(value.info, result) for value, result in zip(layer.outputs, results)}
    return held[network.outputs[0].value].data


def is_right(file, backend, inputs, wanted, steps=1):
    try:
        (got,) = run_real(file, inputs, backend=backend)
    except armnnc.ArmnncError:
        return False
    allowed = steps if wanted.itemsize <= 2 else 1e-5
    return np.allclose(got.astype("f8"), wanted, rtol=1e-5, atol=allowed, equal_nan=True)


def complaints(file, backend):
    report = armnnc.check(file, backend=backend)
    obstacles = [*report.declined.get(backend, ()), *report.blockers]
    return [note.text for note in report.notes if note.kind == "warning"] + [each.reason for each in obstacles]
