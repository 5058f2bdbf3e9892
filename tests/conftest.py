import os

import pytest

# Tests run side by side, and their matrices are tiny.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture(autouse=True)
def same_weights_in_any_order():
    from tests.cases.weights import reseed  # NumPy must load after the setting above

    reseed()
