"""Plants a mishap in the real command: a model whose input is named after one meets it while it is converted."""

import os
import time
from pathlib import Path

_SITE = """
import os, resource, signal, sys, time

if "armnnc.verification.source.worker" not in sys.orig_argv:
    from armnnc.api import checking, conversion

    def build(graph, *arguments, real=conversion.build, **keywords):
        if graph.inputs == ["bug"]:
            raise ZeroDivisionError("planted")
        if graph.inputs == ["hang"]:
            with open(os.path.join(os.path.dirname(__file__), "hanging"), "w") as file:
                file.write(str(os.getpid()))
            time.sleep(600)
        if graph.inputs[0].startswith("SIG"):
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            os.kill(os.getpid(), getattr(signal, graph.inputs[0]))
            time.sleep(600)
        return real(graph, *arguments, **keywords)

    checking.build = conversion.build = build
"""


class Mishaps:
    """`env` is the environment for the command, and `temporary` its folder for temporary files."""

    def __init__(self, folder):
        self.folder, self.temporary = folder, folder / "temporary"
        self.temporary.mkdir()
        (folder / "sitecustomize.py").write_text(_SITE)
        search = os.pathsep.join(filter(None, (str(folder), os.environ.get("PYTHONPATH"))))
        self.env = os.environ | {"PYTHONPATH": search, "TMPDIR": str(self.temporary)}

    def hanging_process(self):
        mark = self.folder / "hanging"
        wait_until(lambda: mark.exists() and mark.read_text())
        return int(mark.read_text())


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z")
    except OSError:
        return True
