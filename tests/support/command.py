"""Runs the installed commands as users do."""

import os
import pty
import subprocess
import sys
from pathlib import Path

from tools.onnx_maker import OnnxMaker

SAMPLES = Path(__file__).parents[2] / "samples"
BIN = Path(sys.executable).parent
TFLITE, TFLITE_INT8, ONNX, ONNX_INT8 = (
    SAMPLES / f"digits_{name}" for name in ("float.tflite", "int8.tflite", "float.onnx", "int8.onnx")
)


def command(*arguments, status=0, program="armnnc", **options):
    """Checks the exit status, and that no traceback shows. `stdout` stays bytes; `errors` is the text of stderr."""
    done = subprocess.run([BIN / program, *map(str, arguments)], **{"capture_output": True, "timeout": 300, **options})
    done.errors = (done.stderr or b"").decode()
    assert "Traceback" not in done.errors, done.errors
    assert done.returncode == status, done.errors
    return done


def on_terminal(*arguments, **environment):
    """The exit status, and all that a terminal receives."""
    ours, theirs = pty.openpty()
    settings = {name: value for name, value in os.environ.items() if name != "NO_COLOR"} | {
        "TERM": "xterm",
        "COLUMNS": "160",
    }
    process = subprocess.Popen(
        [BIN / "armnnc", *map(str, arguments)], stdin=theirs, stdout=theirs, stderr=theirs, env=settings | environment
    )
    os.close(theirs)
    received = b""
    try:
        while chunk := os.read(ours, 65536):
            received += chunk
    except OSError:  # how Linux says that the other end is closed
        pass
    os.close(ours)
    return process.wait(), received.decode(errors="replace")


def saved(folder, content, name="model"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.SerializeToString())
    return folder / name


def relu_model(name="x", shape=(1, 4), output="y"):
    m = OnnxMaker()
    return m.pack(m.op("Relu", m.input(name, shape), out=output))
