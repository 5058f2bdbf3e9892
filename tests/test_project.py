"""The project as a whole: its installation, its docs, and the examples in them."""

import inspect
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest

import armnnc
from tests.support.command import ONNX, SAMPLES, TFLITE, saved
from tests.support.oracle import ROOT, runner
from tests.support.streaming import int8_lstm, streamed_by_litert
from tools.docs_tables import current_pages


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_an_install_outside_the_checkout_converts_and_verifies(way, tmp_path, monkeypatch):
    """The dependencies are borrowed from this environment, and the package itself is not."""
    monkeypatch.delenv("PYTHONPATH", raising=False)
    pip = [sys.executable, "-m", "pip", "--quiet"]
    if way == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", ROOT, "-w", tmp_path], check=True)
    elif not (ROOT / ".git").exists():
        pytest.skip("this copy of the project is no git checkout")
    python = tmp_path / "venv/bin/python"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    subprocess.run(
        [*pip, "--python", python, "install", "--no-deps", next(tmp_path.glob("*.whl"), f"git+{ROOT.as_uri()}")],
        check=True,
    )
    (next(tmp_path.glob("venv/lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    location = subprocess.check_output([python, "-c", "import armnnc; print(armnnc.__file__)"], cwd=tmp_path, text=True)
    assert Path(location.strip()).is_relative_to(tmp_path)
    for sample in (TFLITE, ONNX):
        arguments = ["convert", sample, "-o", "m.armnn", "--strict", "--report", "m.html"]
        subprocess.run([python.with_name("armnnc"), *arguments], cwd=tmp_path, check=True)
    assert "verified" in (tmp_path / "m.html").read_text()
    if way == "wheel":
        builds_runners_and_verifies_on_them(python.with_name("armnnc"), tmp_path)
        streams_through_a_session(python, tmp_path)


def streams_through_a_session(python, folder):
    """On the runner that `auto` finds, with LiteRT's results."""
    content, frames = int8_lstm(), np.random.default_rng(0).integers(-128, 128, (12, 1, 1, 5), np.int8)
    np.save(folder / "frames.npy", frames)
    program = """
import armnnc, numpy as np
armnnc.convert("model", "m.armnn", backend="CpuAcc")
armnnc.write_header("m.armnn", "m.hpp")
with armnnc.Session("m.armnn", backend="CpuAcc") as session:
    np.save("results.npy", [session.run({"frame": frame})["result"] for frame in np.load("frames.npy")])
"""
    saved(folder, content)
    subprocess.run([python, "-c", program], cwd=folder, env=os.environ | cache_in(folder), check=True)
    assert np.abs(np.load(folder / "results.npy") - streamed_by_litert(content, frames).astype(int)).max() <= 2


def cache_in(folder):
    """`make test-wheel` starts from an empty cache, which takes minutes. Otherwise the built runners are found."""
    return {"XDG_CACHE_HOME": str(folder / "cache")} if os.environ.get("ARMNNC_EMPTY_CACHE") else {}


def builds_runners_and_verifies_on_them(program, folder):
    empty_cache = cache_in(folder)

    def call(*arguments):
        return subprocess.check_output([program, *arguments], cwd=folder, env=os.environ | empty_cache, text=True)

    for backend in ("CpuAcc", "GpuAcc"):
        if not empty_cache:
            runner(backend)
        built = Path(call("runner", "build", "--backend", backend).strip())
        assert built.is_relative_to(empty_cache.get("XDG_CACHE_HOME", "/")) and os.access(built, os.X_OK)
        flags = ["-o", "m.armnn", "--backend", backend, "--runner", "auto", "--json"]
        report = json.loads(call("convert", TFLITE, *flags))
        assert report["verdict"] == "verified" and re.search(f"on Arm NN.* {backend}", report["reason"])


def test_the_tables_in_the_docs_are_current():
    assert [page.name for page, text in current_pages().items() if text != page.read_text()] == [], "run `make docs`"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def test_links_in_the_docs_lead_somewhere():
    links = [
        (page.parent / path if path else page, anchor)
        for page in (*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md"))
        for path, anchor in re.findall(r"\]\(([^)#: ]*)#?([^): ]*)\)", page.read_text())
    ]
    assert len(links) > 7
    assert [each for each in links if not each[0].exists() or (each[1] and each[1] not in anchors(each[0]))] == []


def test_the_python_examples_run(tmp_path, monkeypatch):
    shutil.copytree(SAMPLES, tmp_path / "samples")
    monkeypatch.chdir(tmp_path)
    runner()
    names = {}
    for example in re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.S):
        exec(example, names)
    assert (names["report"].verified, names["digit"], names["positions"].tolist()) == (True, 3, [1, 0])


def test_the_docs_name_every_keyword():
    page = (ROOT / "docs/python.md").read_text() + (ROOT / "docs/flags.md").read_text()
    named = {word for code in re.findall(r"`([^`\n]+)`", page) for word in re.findall(r"\w+", code)}
    functions = (armnnc.convert, armnnc.profile, armnnc.Session, armnnc.VerifyOptions)
    keywords = {name for function in functions for name in inspect.signature(function).parameters}
    assert keywords | set(armnnc.__all__) - {"__version__"} <= named
