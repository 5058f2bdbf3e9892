"""Every known fault of the runtime. Conversion works around them, and `check` warns of them."""

from collections import defaultdict

from armnnc.network import Descriptor, Layer
from armnnc.network.descriptors.superseded import current_form
from armnnc.target.core_faults import CORE_FAULTS
from armnnc.target.device_faults import DEVICE_FAULTS
from armnnc.target.fault import Fault
from armnnc.target.float_faults import FLOAT_FAULTS
from armnnc.target.later_faults import LATER_FAULTS
from armnnc.target.pooling_faults import POOLING_FAULTS

FAULTS = (*CORE_FAULTS, *DEVICE_FAULTS, *FLOAT_FAULTS, *POOLING_FAULTS, *LATER_FAULTS)

_BY_CLASS: defaultdict[type[Descriptor], list[Fault]] = defaultdict(list)
for _fault in FAULTS:
    for _class in _fault.layers:
        _BY_CLASS[_class].append(_fault)
_OF_ANY_LAYER = [fault for fault in FAULTS if not fault.layers]


def faults_of(layer: Layer) -> list[Fault]:
    """Those that can strike a layer of its kind."""
    return _BY_CLASS[type(current_form(layer.descriptor))] + _OF_ANY_LAYER
