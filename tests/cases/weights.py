"""Random weights. Cases draw some while they build a model, so each test starts from the same seed."""

import numpy as np

rng = np.random.default_rng(0)


def reseed():
    rng.bit_generator.state = np.random.default_rng(0).bit_generator.state


def W(*shape):
    return rng.normal(0, 0.5, shape).astype(np.float32)
