"""The process in which LiteRT or ONNX Runtime runs, so that a crash in one cannot take a conversion down.

It reads pickled (method, arguments) pairs from its parent, and answers with (error or None, result). The answer
to `run` names the tensors, and each follows by itself.
"""

import importlib
import os
import pickle
from contextlib import suppress
from typing import Any

import numpy as np

from armnnc.allocator import keep_freed_memory, release_freed_memory
from armnnc.child_process import requests_from_parent

_MODULES = {"tflite": "ai_edge_litert.interpreter", "onnx": "onnxruntime"}


class LiteRt:
    """Runs the plain kernels and keeps every tensor. Where that fails, it runs the delegates, for outputs alone."""

    def __init__(
        self,
        model: dict[str, Any],
        inputs: dict[str, int],
        wanted: dict[str, int],
        keep_state: bool,
        by_reference: bool,
    ) -> None:
        self._model, self._inputs, self._wanted, self._keep_state = model, inputs, wanted, keep_state
        self._interpreter: Any = None
        self._plain = True
        self._by_reference = by_reference

    def _started(self, sample: dict[str, Any]) -> Any:
        from ai_edge_litert.interpreter import Interpreter, OpResolverType

        plain = OpResolverType.BUILTIN_REF if self._by_reference else OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        kernels = plain if self._plain else OpResolverType.AUTO
        interpreter = Interpreter(
            **self._model, experimental_op_resolver_type=kernels, experimental_preserve_all_tensors=self._plain
        )
        for detail in interpreter.get_input_details():
            for key in (key for key, index in self._inputs.items() if index == detail["index"]):
                if sample[key].shape != tuple(detail["shape"]):
                    interpreter.resize_tensor_input(detail["index"], sample[key].shape)
        interpreter.allocate_tensors()
        return interpreter

    def _invoked(self, sample: dict[str, Any]) -> Any:
        interpreter = self._interpreter or self._started(sample)
        for key, index in self._inputs.items():
            interpreter.set_tensor(index, sample[key])
        interpreter.invoke()
        self._interpreter = interpreter if self._keep_state else None
        return interpreter

    def run(self, sample: dict[str, Any], only: list[str] | None) -> dict[str, Any]:
        try:
            interpreter = self._invoked(sample)
        except RuntimeError as error:
            if not self._plain:
                raise
            self._plain = False
            try:
                interpreter = self._invoked(sample)
            except RuntimeError:
                self._plain = True
                raise error from None
        outputs = {detail["index"] for detail in interpreter.get_output_details()}
        found = {}
        for key, index in self._wanted.items():
            try:
                if (self._plain or index in outputs) and (only is None or key in only):
                    found[key] = interpreter.get_tensor(index)
            except ValueError:
                continue  # LiteRT never allocated it
        return found


class OnnxRuntime:
    def __init__(self, model: bytes, folder: str) -> None:
        import onnxruntime

        onnxruntime.set_default_logger_severity(4)
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.enable_cpu_mem_arena = False
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", folder)
        options.add_session_config_entry("session.disable_prepacking", "1")
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        self._names = [output.name for output in self._session.get_outputs()]

    def run(self, sample: dict[str, Any], only: list[str] | None) -> dict[str, Any]:
        names = [name for name in self._names if only is None or name in only]
        return {
            name: array for name, array in zip(names, self._session.run(names, sample)) if isinstance(array, np.ndarray)
        }


class Worker:
    def __init__(self) -> None:
        self._source: LiteRt | OnnxRuntime | None = None
        self.unsent: dict[str, Any] = {}

    def warm_up(self, source_format: str) -> None:
        importlib.import_module(_MODULES[source_format])

    def load(self, source_format: str, *arguments: Any) -> None:
        self._source = None
        self._source = (LiteRt if source_format == "tflite" else OnnxRuntime)(*arguments)

    def unload(self) -> None:
        self._source = None
        release_freed_memory()  # the process may now idle for long

    def first_loadable(self, models: list[bytes]) -> int | None:
        """The position of the first of these models that ONNX Runtime takes."""
        for position, model in enumerate(models):
            with suppress(Exception):
                OnnxRuntime(model, ".")
                return position
        return None

    def run(self, sample: dict[str, Any], only: list[str] | None) -> list[str]:
        assert self._source
        self.unsent = self._source.run(sample, only)
        return list(self.unsent)

    def run_all(self, samples: list[dict[str, Any]], only: list[str] | None) -> list[dict[str, Any]]:
        assert self._source
        return [self._source.run(sample, only) for sample in samples]


def serve() -> None:
    # ONNX Runtime's official builds would send telemetry, and keep a device id in the home folder.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    keep_freed_memory()
    worker = Worker()
    requests, answers = requests_from_parent(lambda: os._exit(0))  # even in the middle of a run
    while True:
        method, arguments = requests.get()
        try:
            answer = None, getattr(worker, method)(*arguments)
        except Exception as error:  # whatever the runtime raises is its reason
            answer = str(error) or type(error).__name__, None  # type: ignore[assignment]
        if method != "warm_up":
            pickle.dump(answer, answers)
            for key in list(worker.unsent):  # one by one, so that the two processes never both hold them all
                pickle.dump(worker.unsent.pop(key), answers, pickle.HIGHEST_PROTOCOL)
            answers.flush()


if __name__ == "__main__":
    serve()
