"""Converts a model from its bytes, verified, and runs the file on the real Arm NN."""

import numpy as np

import armnnc
from armnnc.api.conversion import convert_file
from armnnc.options.conversion import Options
from tests.support.command import saved
from tests.support.oracle import run_real
from tests.support.sources import run_source


class Converted:
    def __init__(self, folder, content, recipe=None, **options):
        self.source, self.file = saved(folder, content), folder / "model.armnn"
        if recipe:
            self.report = convert_file(self.source, self.file, Options(**options), recipe=recipe)
        else:
            self.report = armnnc.convert(self.source, self.file, **options)
        self.network = armnnc.load(self.file)
        self.kinds = [layer.kind for layer in self.network.layers]
        self.shapes = [list(binding.info.shape) for binding in self.network.outputs]

    def notes(self, kind):
        return " ".join(note.text for note in self.report.notes if note.kind == kind)

    def __call__(self, *inputs, backend="CpuRef"):
        infos = [binding.info for binding in self.network.inputs]
        return run_real(
            self.file,
            [
                np.array(given, info.data_type.dtype).reshape(info.shape)
                for given, info in zip(inputs, infos, strict=True)
            ],
            backend=backend,
        )

    def assert_gives_the_sources(self, *inputs, backends=("CpuRef", "CpuAcc"), rtol=1e-5, atol=1e-5):
        """Also its NaNs and infinities."""
        wanted = run_source(self.source.read_bytes(), list(inputs))
        for backend in backends:
            for got, want in zip(self(*inputs, backend=backend), wanted, strict=True):
                np.testing.assert_allclose(got.ravel(), want.ravel(), rtol=rtol, atol=atol, err_msg=backend)
