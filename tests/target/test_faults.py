"""Every fault has its test. Those that conversion never writes are shown here, on the real back end."""

import numpy as np
import pytest

import armnnc
from armnnc import network as nn
from armnnc.builder import convolution, pooling
from armnnc.network.descriptors.movement import Origins
from armnnc.target import Target
from armnnc.target.faults import FAULTS
from tests.passes import test_workarounds as workarounds
from tests.passes.support import Sketch
from tests.passes.test_workarounds import S8, U8, UNPADDED, scaled
from tests.support.faults import by_the_definitions, complaints, drawn, is_right


def unfolded(b, descriptor, constant):
    return b.append(descriptor, [constant], [constant.info.with_type(nn.DataType.Float32)])[0]


def shared_quantized_constant(b):
    constant = b.constant([1, 2, 3, 4], S8, scaled(0.5))
    x = b.input(4, data_type=S8, quantization=scaled(0.5))
    total = b.like(x, nn.ElementwiseBinaryDescriptor(nn.BinaryOperation.Add), x, constant)
    return b.add(b.dequantize(total), unfolded(b, nn.DequantizeDescriptor(), constant))


def uint8_constant(b):
    return b.add(b.input(4), unfolded(b, nn.DequantizeDescriptor(), b.constant([1, 2, 3, 4], U8, scaled(0.5))))


def unused_first_piece(b):
    x = b.abs(b.input(4, 4))
    shapes = (4, 1), (4, 3)
    splitter = nn.SplitterDescriptor(Origins.along(1, shapes), shapes)
    return b.neg(b.append(splitter, [x], splitter.infer(x.info))[1])


def uint8_softmax(b):
    x = b.input(2, 4, data_type=U8, quantization=scaled(0.02))
    return b.emit(nn.SoftmaxDescriptor(1.0, 1), x, data_type=U8, quantization=scaled(1 / 100, 20))


def mirror_pad_before_a_convolution(b):
    pad = nn.PadDescriptor(((0, 0), (1, 1), (1, 1), (0, 0)), 0, nn.PaddingMode.Reflect)
    return convolution.convolve(b, b.emit(pad, b.input(1, 4, 4, 2)), b.constant(np.ones((2, 3, 3, 2))), None, UNPADDED)


def pad_of_rank_5(b):
    return b.emit(nn.PadDescriptor(((0, 1),) * 5), b.input(2, 2, 2, 2, 2))


def dense_layer_on_an_image(b):
    rng = np.random.default_rng(0)
    image = convolution.convolve(b, b.input(1, 3, 4, 2), b.constant(rng.random((5, 1, 1, 2))), None, UNPADDED)
    return b.emit(nn.FullyConnectedDescriptor(False, True), image, b.constant(rng.random((3, 60))))


def int8_sum(axes, zero_point):
    def build(b):
        x = b.input(6, 6, data_type=S8, quantization=scaled(0.04, zero_point))
        return b.like(x, nn.ReduceDescriptor(True, axes), x)

    return build


def int8_average_over_its_padding(b):
    x = b.input(1, 4, 4, 3, data_type=S8, quantization=scaled(0.04, -60))
    window = UNPADDED._replace(pads=((1, 1), (1, 1)))
    return pooling.pool(b, x, nn.PoolingAlgorithm.Average, (3, 3), window, count_pads=True)


NEVER_WRITTEN = [
    (shared_quantized_constant, "CpuRef", "crashes Arm NN"),
    (uint8_constant, "CpuRef", "comes out as zeros"),
    (unused_first_piece, "CpuRef", "an unused output"),
    (uint8_softmax, "CpuRef", "gets scale 1/256"),
    (mirror_pad_before_a_convolution, "CpuRef", "folded into the next layer as zeros"),
    (pad_of_rank_5, "CpuRef", "all padding"),
    (dense_layer_on_an_image, "CpuAcc", "as if for NCHW"),
    (dense_layer_on_an_image, "GpuAcc", "as if for NCHW"),
    (int8_sum((0, 1), 0), "GpuAcc", "after each axis"),
    (int8_sum((0,), -40), "CpuAcc", "negative zero point"),
    (int8_average_over_its_padding, "GpuAcc", "stored 0"),
]


@pytest.mark.parametrize(("build", "backend", "told"), NEVER_WRITTEN)
def test_check_tells_of_the_fault_and_the_back_end_shows_it(build, backend, told, tmp_path):
    b = Sketch()
    network = b.giving(build(b)).network
    armnnc.save(network, file := tmp_path / "m.armnn")
    inputs = drawn(network)
    assert told in " ".join(complaints(file, backend))
    assert not is_right(file, backend, inputs, by_the_definitions(network, inputs))


def float16_constant_alone(b):
    return b.add(b.input(2), unfolded(b, nn.DequantizeDescriptor(), b.constant([1, 2], nn.DataType.Float16)))


def scatter_to_one_place(b):
    return b.emit(nn.ScatterNdDescriptor(), b.input(3), b.constant([[1], [1]], nn.DataType.Signed32), b.input(2))


# No release that has these faults can be run.
ONLY_READ = [float16_constant_alone, scatter_to_one_place]


def test_every_fault_has_a_test():
    builds = [build for build, _, _ in NEVER_WRITTEN] + [case.build for case in workarounds.CASES.values()]
    builds += [*workarounds.SPOILED_BY_2008, workarounds.float16_convolution, *ONLY_READ]
    met = set()
    for build in builds:
        b = Sketch()
        met.update(fault for _, fault in Target("20.08").miscomputed(b.giving(build(b)).network))
    assert [fault.sentence for fault in FAULTS if fault not in met] == []
