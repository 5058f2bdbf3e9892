"""The project as a whole: its installation, its docs, and the examples in them."""

import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest

import armnnc
from tests.support.command import ONNX, SAMPLES, TFLITE
from tests.support.oracle import ROOT, runner
from tools.docs_tables import current_pages


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_an_install_outside_the_checkout_converts_and_verifies(way, tmp_path):
    """The dependencies are borrowed from this environment, and the package itself is not."""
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


def test_the_tables_in_the_docs_are_current():
    assert [page.name for page, text in current_pages().items() if text != page.read_text()] == [], "run `make docs`"


def test_links_in_the_docs_lead_somewhere():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    links = [page.parent / link for page in pages for link in re.findall(r"\]\(([^)#:]+)[^):]*\)", page.read_text())]
    assert len(links) > 7
    assert [link for link in links if not link.exists()] == []


def test_the_python_examples_run(tmp_path, monkeypatch):
    shutil.copytree(SAMPLES, tmp_path / "samples")
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.S):
        exec(example, names)
    assert (names["report"].verified, names["positions"].tolist()) == (True, [1, 0])


def test_the_cpp_loader_compiles_and_runs(tmp_path):
    home = Path(runner()).parent
    lib, libc, backends = (
        next((home / "root").rglob(name)).parent for name in ("libarmnn.so", "libc.so.6", "Arm_CpuRef_backend.so")
    )
    linking = f"-Wl,--allow-shlib-undefined,--disable-new-dtags,-rpath,{lib}:{libc}"
    linking += f",--dynamic-linker,{next(libc.glob('ld-linux*'))}"
    compiling = [
        "g++",
        "-std=c++17",
        "-w",
        ROOT / "docs/examples/loader.cpp",
        f"-I{home}/include",
        f'-DBACKENDS="{backends}"',
    ]
    subprocess.run(
        [*compiling, f"-L{lib}", "-larmnn", "-larmnnSerializer", linking, "-o", tmp_path / "loader"], check=True
    )
    armnnc.convert(TFLITE, tmp_path / "m.armnn")
    np.load(SAMPLES / "digits.npz")["image"][3].tofile(tmp_path / "in.bin")
    subprocess.run(["./loader", "m.armnn", "CpuRef", "image", "in.bin", "digit", "out.bin"], cwd=tmp_path, check=True)
    assert np.fromfile(tmp_path / "out.bin", "f4").argmax() == np.load(SAMPLES / "labels.npy")[3]
