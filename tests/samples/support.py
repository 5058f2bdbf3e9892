"""Reads a file as --data does."""

import armnnc
from armnnc import network as nn
from armnnc.samples.files import FileSamples


def samples_in(path, inputs, **options):
    bindings = [nn.Binding(name, at, nn.Value(info)) for at, (name, info) in enumerate(inputs.items())]
    return FileSamples(bindings, [path], armnnc.VerifyOptions(data=path, **options))


def read(path, *shape, data_type=nn.DataType.Float32, steps=None, **options):
    """What the only input gets from each sample, in a row."""
    samples = samples_in(path, {"x": nn.TensorInfo(shape, data_type, steps)}, **options)
    assert all(sample["x"].shape == shape for sample in samples)
    return [sample["x"].ravel().tolist() for sample in samples]
