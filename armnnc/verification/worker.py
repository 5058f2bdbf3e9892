"""The process in which LiteRT or ONNX Runtime runs, so that a crash in one cannot take a conversion down.

It reads pickled (method, arguments) pairs from its parent, and answers most with (error or None, result).
"""

import importlib
import os
import pickle
from typing import Any

import numpy as np

_MODULES = {"tflite": "ai_edge_litert.interpreter", "onnx": "onnxruntime"}
UNANSWERED = ("warm_up", "unload")


class LiteRt:
    """Runs the plain kernels and keeps every tensor. Where that fails, it runs the delegates, for outputs alone."""

    def __init__(self, model: dict[str, Any], inputs: dict[str, int], wanted: dict[str, int], keep_state: bool) -> None:
        self._model, self._inputs, self._wanted, self._keep_state = model, inputs, wanted, keep_state
        self._interpreter: Any = None
        self._plain = True

    def _started(self, sample: dict[str, Any]) -> Any:
        from ai_edge_litert.interpreter import Interpreter, OpResolverType

        kernels = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES if self._plain else OpResolverType.AUTO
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

    def run(self, sample: dict[str, Any]) -> dict[str, Any]:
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
                if self._plain or index in outputs:
                    found[key] = interpreter.get_tensor(index)
            except ValueError:
                continue  # LiteRT never allocated it
        return found


class OnnxRuntime:
    def __init__(self, model: bytes, folder: str) -> None:
        import onnxruntime

        onnxruntime.set_default_logger_severity(4)
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.enable_cpu_mem_arena = False
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", folder)
        options.add_session_config_entry("session.disable_prepacking", "1")
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # Without VNNI, its default uint8 x int8 kernel saturates, which is no property of the model.
        options.add_session_config_entry("session.x64quantprecision", "1")
        self._session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])

    def run(self, sample: dict[str, Any]) -> dict[str, Any]:
        names = [output.name for output in self._session.get_outputs()]
        return {
            name: array for name, array in zip(names, self._session.run(None, sample)) if isinstance(array, np.ndarray)
        }


class Worker:
    def __init__(self) -> None:
        self._source: LiteRt | OnnxRuntime | None = None

    def warm_up(self, source_format: str) -> None:
        importlib.import_module(_MODULES[source_format])

    def load(self, source_format: str, *arguments: Any) -> None:
        self._source = None
        self._source = (LiteRt if source_format == "tflite" else OnnxRuntime)(*arguments)

    def unload(self) -> None:
        self._source = None

    def run(self, sample: dict[str, Any], path: str) -> dict[str, tuple[str, tuple[int, ...], int]]:
        """Writes the tensors one after the other, and gives each one's dtype, shape and offset."""
        assert self._source
        places = {}
        with open(path, "wb") as file:
            for key, array in self._source.run(sample).items():
                places[key] = array.dtype.str, array.shape, file.tell()
                file.write(array.tobytes() + bytes(-array.nbytes % 16))
        return places


def serve() -> None:
    # The runtimes print to standard output, so the answers go through a copy of it.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    worker = Worker()
    requests = os.fdopen(0, "rb")
    while requests.peek(1):
        method, arguments = pickle.load(requests)
        try:
            answer = None, getattr(worker, method)(*arguments)
        except Exception as error:  # whatever the runtime raises is its reason
            answer = str(error) or type(error).__name__, None  # type: ignore[assignment]
        if method not in UNANSWERED:
            pickle.dump(answer, answers)
            answers.flush()


if __name__ == "__main__":
    serve()
