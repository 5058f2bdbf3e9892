"""Streams frames through a model that remembers, such as a wake-word detector or a noise filter.

    armnnc convert model.tflite --backend CpuAcc
    my-features | python stream.py model.armnn --backend CpuAcc > results.f32

It reads frames of float32 from standard input as they come, and writes each frame's result as float32.
"""

import argparse
import math
import sys

import numpy as np

import armnnc

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("file")
parser.add_argument("--backend", default="CpuAcc")
parser.add_argument("--runner", default="auto", help="such as 'ssh pi@board ./armnn-run'")
given = parser.parse_args()

# With dequantize, a quantised model gives real values too. It takes them in any case.
with armnnc.Session(given.file, backend=given.backend, runner=given.runner, dequantize=True) as session:
    (frame,), (result,) = session.inputs, session.outputs  # the state is not among them
    frame_bytes = 4 * math.prod(frame.shape)
    while content := sys.stdin.buffer.read(frame_bytes):
        if len(content) < frame_bytes:
            sys.exit(f"the stream ends in the middle of a frame of {frame_bytes} bytes")
        outputs = session.run({frame.name: np.frombuffer(content, np.float32).reshape(frame.shape)})
        sys.stdout.buffer.write(outputs[result.name].astype(np.float32).tobytes())
        sys.stdout.buffer.flush()
