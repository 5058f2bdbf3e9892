"""The C++ text that armnnc ships."""

from pathlib import Path

NATIVE = Path(__file__).with_name("native")
RUNNER_SOURCE, MODEL_SOURCE = NATIVE / "armnn_run.cpp", NATIVE / "model.hpp"


def runner_source() -> str:
    """As one file, so that it can be piped to a compiler on a board."""
    return RUNNER_SOURCE.read_text().replace(f'#include "{MODEL_SOURCE.name}"\n', MODEL_SOURCE.read_text())
