"""The real Arm NN, from Debian. Without it, tests that need it are skipped loudly; in CI they fail."""

import functools
import os
import re
import subprocess
from pathlib import Path

import pytest

import armnnc
from armnnc.verification.real_runtime import run_on_armnn

ROOT = Path(__file__).parents[2]
EMULATED = "23.08-arm64"


@functools.cache
def _installed(flavour):
    return subprocess.run([ROOT / "tools/oracle/install", flavour], capture_output=True, text=True)


def runner(flavour="23.08"):
    done = _installed(flavour)
    if done.returncode:
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(f"THE REAL ARM NN ({flavour}) IS MISSING, SO THIS IS UNTESTED: {done.stderr.strip()[-200:]}")
    return done.stdout.strip()


def run_real(path, inputs, release="23.08", backend="CpuRef"):
    """`inputs` in the file's order and types."""
    return run_on_armnn(runner(release if backend == "CpuRef" else EMULATED), backend, path, armnnc.load(path), inputs)


def accepted_by(backend, paths):
    """For each file, whether the real back end takes every layer."""
    answers = []
    while len(answers) < len(paths):
        command = [runner(EMULATED), "accepts", *paths[len(answers) :]]
        done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"ARMNN_BACKEND": backend})
        answers += [word == "accepted" for word in re.findall(r"^(accepted|declined) ", done.stdout, re.M)]
        if len(answers) < len(paths):
            answers.append(False)  # it crashed on that one
    return answers


def convert_with_arm(source, destination, release="23.08"):
    subprocess.run([runner(release), "convert", source, destination], check=True, capture_output=True)
    return destination
