"""Makes a short command start sooner. A program that calls the Python API is left as it is."""

import atexit
import gc
import sys
from importlib.util import find_spec, module_from_spec


def collect_garbage_seldom() -> None:
    """Imports and graphs make many objects and little garbage; collecting so often costs a tenth of a short run."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def import_tflite_tables_singly() -> None:
    """The package would import all of its 180 tables, in a sixth of a short run, where a model needs some twenty.

    This leaves it empty, so the parser imports each table from the table's own module.
    """
    if "tflite" not in sys.modules and (spec := find_spec("tflite")):
        sys.modules["tflite"] = module_from_spec(spec)
