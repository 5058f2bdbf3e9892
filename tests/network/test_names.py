"""Layer names, on which stored files depend."""

import numpy as np
import pytest

from armnnc import network as nn
from armnnc.network.names import Centring, Rows, View, layer_name, read_name


def read(name):
    return read_name(nn.Layer(nn.FloorDescriptor(), [], [nn.TensorInfo((6,))], name))


@pytest.mark.parametrize(
    ("ending", "view"),
    [
        ("#step", None),
        ("#out", View()),
        ("#out 2x3>1,0", View((2, 3), (1, 0))),
        ("#out rows 1:5:2 of 7x3", View(rows=Rows(range(1, 5, 2), 7, 3))),
        ("#out centred 3+0", View(centring=Centring(3, 0))),
        ("#out rows 0:1:1 of 7x6 centred 3+1e-06", View(rows=Rows(range(1), 7, 6), centring=Centring(3, 1e-6))),
    ],
)
def test_each_ending_is_written_and_read(ending, view):
    assert layer_name("a #out\nb", view) == f"a #out\nb {ending}"
    assert read(f"a #out\nb {ending}") == ("a #out\nb", view)


@pytest.mark.parametrize("ending", ["rows 0:1:0 of 7x3", "rows 0:1:1 of 0x3", "centred 0+1", "2x3>1,0 centred 3+0"])
def test_an_impossible_view_is_no_name_of_ours(ending):
    assert read(f"a #out {ending}") is None


def test_the_elements_that_a_view_holds():
    view = View(rows=Rows(range(1, 2), 3, 2), centring=Centring(2, 10))
    assert view.elements_of(np.arange(12.0) ** 2).tolist() == [[7.5, 12.5], [1.5, 18.5]]
    assert view.elements_of(np.arange(7.0)).shape == (7,)
