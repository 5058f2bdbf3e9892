"""Builds a few layers, puts them through one pass, and shows what is left."""

import numpy as np

from armnnc import network as nn
from armnnc.builder import Builder
from armnnc.builder.draft import Draft
from armnnc.passes import optimize
from armnnc.passes.marks import prune
from armnnc.passes.pipeline import Settings, finishing, simplifying
from armnnc.reference.interpreter import Interpreter
from armnnc.target import Target


class Sketch(Builder):
    """A builder with shorthands for the bindings of its network."""

    def __init__(self, release="23.08", preferred=None):
        super().__init__(Draft(Target(release, preferred=preferred)))

    def input(self, *shape, data_type=nn.DataType.Float32, quantization=None):
        network = self.draft.network
        return network.add_input(f"x{len(network.inputs)}", nn.TensorInfo(shape, data_type, quantization))

    def giving(self, *outputs):
        for position, value in enumerate(outputs):
            self.draft.network.add_output(f"y{position}", value)
        return prune(self.draft)


def after(name, draft, **settings):
    """The draft as the pass of that name leaves it."""
    passes = simplifying(Settings(**settings)) + finishing(Settings(**settings))
    (chosen,) = (each for each in passes if each.name == name)
    if work := chosen.find(draft):
        draft = chosen.apply(draft, work).run()
    draft.network.validate()
    return draft


def variants(draft):
    """The layers in order, such as Activation.ReLu."""
    return [layer.descriptor.variant for layer in draft.network.layers]


def computed(draft, *inputs):
    """The outputs in the reference pass, once all passes have run."""
    network = optimize(draft).network
    arrays = [
        np.array(x, binding.info.data_type.dtype).reshape(binding.info.shape)
        for x, binding in zip(inputs, network.inputs)
    ]
    return Interpreter(network).run(arrays)
