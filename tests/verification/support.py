"""A source with its file, into which faults can be planted."""

from dataclasses import replace

import numpy as np

import armnnc
from armnnc import network as nn
from tests.support.command import saved
from tools.tflite_maker import Maker, Spec


def report_of(function, *arguments, **options):
    """Whatever its verdict."""
    try:
        return function(*arguments, **options)
    except armnnc.VerificationError as error:
        return error.report


class Verified:
    """A source and its file, which has been verified."""

    def __init__(self, folder, content, **options):
        self.source, self.file = saved(folder, content), folder / "sound.armnn"
        self.report = armnnc.convert(self.source, self.file, **options)

    def after(self, plant, backend=None, **options):
        """The report on the file once `plant` has changed its network."""
        plant(network := armnnc.load(self.file))
        armnnc.save(network, changed := self.file.with_name("changed.armnn"))
        options = armnnc.VerifyOptions(**options)
        return report_of(armnnc.verify, self.source, changed, backend=backend, verification=options)

    def failure(self, plant, **options):
        report = self.after(plant, **options)
        assert report.verdict == "failed", report.reason
        return report.reason


def unchanged(network):
    pass


def one_node(*arguments, out, **options):
    m = Maker()
    operands = [m.input(each) if isinstance(each, Spec) and is_input(each) else each for each in arguments[1:]]
    made = m.op(arguments[0], *operands, out=out, **options)
    m.output(*(made if isinstance(out, list) else [made]))
    return m.pack()


def is_input(spec):
    return spec.data is None and not spec.variable


def first(network, kind, name=""):
    return next(layer for layer in network.layers if layer.kind == kind and layer.name.startswith(name))


def rewrite(value, data):
    value.constant = nn.ConstTensor(value.info, np.asarray(data, value.data_type.dtype))


def change(kind, **fields):
    def plant(network):
        layer = first(network, kind)
        layer.descriptor = replace(layer.descriptor, **fields)

    return plant


def scale_weights(factor):
    def plant(network):
        weights = next(layer for layer in network.layers if nn.Trait.WEIGHTED in layer.traits).inputs[1]
        rewrite(weights, weights.data * factor)

    return plant
