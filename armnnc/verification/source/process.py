"""The parent's side of the worker process. One idle worker is kept for the next conversion."""

import atexit
import os
import pickle
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from typing import Any, TypeVar, cast

from armnnc.child_process import ChildEndedError, ChildProcess, ChildTimeoutError
from armnnc.network.tensor import Array
from armnnc.verification.source.upgrades import upgrade_hint

T = TypeVar("T")

# By source format: the runtime's name, its module, and the package that installs it.
RUNTIMES = {
    "tflite": ("LiteRT", "ai_edge_litert", "ai-edge-litert"),
    "onnx": ("ONNX Runtime", "onnxruntime", "onnxruntime"),
}
# For one request: to load a model, or to run one sample.
TIME_LIMIT_SECONDS = 600.0


class CannotRunError(Exception):
    """The check could not be made. That is never a pass."""


class TimeLimitError(CannotRunError):
    """Other inputs are not worth waiting for."""


class SourceProcess:
    def __init__(self) -> None:
        self.owner = os.getpid()
        self._format, self._has_model = "", False
        self._start()

    def _start(self) -> None:
        self._is_running = False
        self._child = ChildProcess.of_module(
            "armnnc.verification.source.worker", variables={"OPENBLAS_NUM_THREADS": "1"}, stderr=subprocess.DEVNULL
        )

    def restart_if_dead(self) -> bool:
        if is_dead := self._child.has_ended:
            self.close()
            self._start()
        return is_dead

    def close(self) -> None:
        self._child.close()

    def send(self, method: str, *arguments: Any) -> None:
        """Does not wait, so that the worker gets on while the parent does."""
        self._child.send((method, arguments))

    def warm_up(self, source_format: str) -> None:
        self._format = source_format
        self.send("warm_up", source_format)

    def require_runtime(self) -> None:
        name, module, package = RUNTIMES[self._format]
        if find_spec(module) is None:
            raise CannotRunError(f"{name}, which runs the source, is not installed (its package is {package})")

    def unload(self) -> None:
        """Waits if a model was loaded, since Windows cannot remove a file that the worker still has open."""
        if self._is_running:
            self.close()
        elif self._has_model:
            self._has_model = False
            with suppress(CannotRunError, ValueError):
                self.ask("unload")

    def ask(self, method: str, *arguments: Any) -> Any:
        if self._is_running:
            self.close()
            self._start()
        self._has_model |= method == "load"
        self.send(method, *arguments)
        return self._answer("load", lambda result: result)

    def begin_run(self, sample: dict[str, Array], only: list[str] | None = None) -> None:
        """The parent may do other work before `finish_run`. Any other request in between ends the run."""
        self._is_running = True
        self.send("run", sample, only)

    def finish_run(self) -> dict[str, Array]:
        self._is_running = False
        return self._answer("run", lambda keys: {key: pickle.load(self._child.answers) for key in keys})

    def _answer(self, doing: str, complete: Callable[[Any], T]) -> T:
        """`complete` reads what follows an answer that is no error."""
        name = RUNTIMES[self._format][0]

        def read() -> tuple[str | None, Any]:
            error, result = pickle.load(self._child.answers)
            return error, complete(result) if error is None else None

        try:
            error, result = self._child.in_time(read, TIME_LIMIT_SECONDS)
        except ChildTimeoutError:
            raise TimeLimitError(f"{name} did not {doing} the source in {TIME_LIMIT_SECONDS:g} seconds") from None
        except ChildEndedError as ended:
            raise CannotRunError(f"{name} crashed while trying to {doing} the source: it {ended}") from None
        if error is not None:
            hint = upgrade_hint(self._format, error)
            raise CannotRunError(f"{name} cannot {doing} the source: {' '.join(error.split())[:400]}{hint}")
        return cast(T, result)


_idle: list[SourceProcess] = []


@atexit.register
def _close_idle() -> None:
    for process in _idle:
        if process.owner == os.getpid():
            process.close()


@contextmanager
def source_process(source_format: str) -> Iterator[SourceProcess]:
    try:
        process: SourceProcess | None = _idle.pop()
    except IndexError:
        process = None
    if not (process and process.owner == os.getpid()):
        process = SourceProcess()
    process.restart_if_dead()
    process.warm_up(source_format)
    try:
        yield process
    except KeyboardInterrupt:
        process.close()
        raise
    finally:
        process.unload()
        _idle.append(process)
