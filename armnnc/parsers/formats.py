"""Tells a file's format from its content, and says what a file is when it is no model."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from armnnc.errors import InvalidModelError, UsageError
from armnnc.files import InputFile, PathLike, opened
from armnnc.parsers.bundles import unpacked
from armnnc.parsers.scope import Lowerable
from armnnc.serializer.records import IDENTIFIER

_PYTORCH = "a PyTorch checkpoint; export the model with torch.onnx.export(model, example_inputs, 'model.onnx')"
_EXPORTED_PROGRAM = (
    "a .pt2 program of torch.export; use torch.onnx.export(torch.export.load(path), f='model.onnx', dynamo=True)"
)
_KERAS = "a Keras model; export it with tf.lite.TFLiteConverter.from_keras_model(model).convert()"
_TENSORFLOW = (
    "a TensorFlow graph or checkpoint; export it with tf.lite.TFLiteConverter.from_saved_model(folder).convert()"
)
_SAVED_MODEL = "a TensorFlow SavedModel; export it with tf.lite.TFLiteConverter.from_saved_model(folder).convert()"
_ARCHIVE = "an archive; unpack it and pass the .tflite or .onnx file inside"

# Patterns for the first bytes, tried in order.
_OTHER_FILES = [
    (
        rb"(\xef\xbb\xbf)?version https://git-lfs",
        "a Git LFS pointer, not the model itself; fetch that with `git lfs pull`",
    ),
    (
        rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|head|body|\?xml|!--)",
        "an HTML page; download the raw file, not the page that shows it",
    ),
    (rb"PK\x03\x04.{26}[^\x00]{0,200}(data\.pkl|constants\.pkl|/byteorder|/version)|\x80[\x02-\x05]", _PYTORCH),
    (rb"PK\x03\x04.{26}(metadata\.json|config\.json)|\x89HDF\r\n", _KERAS),
    (rb"PK\x03\x04|\x1f\x8b|BZh|\xfd7zXZ|7z\xbc\xaf|\x28\xb5\x2f\xfd|.{257}ustar", _ARCHIVE),
    (
        rb'.{4}\x00{4}\{\s*"',
        "a safetensors file, which holds weights but no graph; load it in PyTorch and use torch.onnx.export",
    ),
    (rb"\x08\x01\x12.{1,5}\x0a.{1,5}(\x12|\x0a\x02v)|saved_model_schema_version:", f"the graph of {_SAVED_MODEL}"),
    (
        rb"\x0a.{1,3}\x0a.{1,200}\x12.(Placeholder|Const|NoOp)|model_checkpoint_path:",
        _TENSORFLOW,
    ),
    (
        rb".{4}ORTM",
        "an .ort file, ONNX Runtime's optimised form of a model; convert the .onnx file that it was made from",
    ),
    (rb".{4}ET\d\d", "an ExecuTorch program; export the model with torch.onnx.export or litert-torch"),
    (rb"LITERTLM", "a LiteRT-LM bundle; convert the .tflite file that went into it"),
    (rb"GGUF", "a GGUF file; export the original model to ONNX"),
    (rb"\x89PNG|\xff\xd8\xff|GIF8", "an image"),
    (rb"\x93NUMPY", "a NumPy array"),
]
_PT2_MEMBER = rb"archive_format|serialized_exported_program\.json"
_TENSORFLOW_TABLE_END = b"\x57\xfb\x80\x8b\x24\x75\x47\xdb"
_ONNX_BINARY = rb"\x08[\x01-\x7f][\x12\x1a\x22\x28\x32\x3a\x42\x72]"
_ONNX_TEXT = rb"(\xef\xbb\xbf)?(\s|#[^\n]*\n)*(ir_version|producer_name|graph|opset_import)\s*[:{]"
_ONNX_TEXTUAL = rb"(\xef\xbb\xbf)?(\s|#[^\n]*\n)*<\s*(ir_version|opset_import)"
_ONNX_JSON = rb'(\xef\xbb\xbf)?\s*\{\s*"(ir_version|irVersion)"'
_FORMATS = [
    (_ONNX_TEXT, "textproto"),
    (_ONNX_TEXTUAL, "onnxtxt"),
    (_ONNX_JSON, "json"),
]


def _looks_like_armnn(content: memoryview) -> bool:
    """Arm's tools write no identifier, so this looks for the root table with its three or four fields."""
    root = int.from_bytes(content[:4], "little")
    vtable = root - int.from_bytes(content[root : root + 4], "little", signed=True)
    return (
        4 <= root < 256
        and root % 4 == 0
        and 4 <= vtable < len(content)
        and bytes(content[vtable : vtable + 2]) in (b"\x0a\0", b"\x0c\0")
    )


def format_of(file: InputFile) -> str:
    """tflite, armnn, onnx, or one of ONNX's text formats: textproto, onnxtxt, json."""
    head = bytes(file.content[:4096])
    if head[4:8] in (b"TFL3", IDENTIFIER):
        return "tflite" if head[4:8] == b"TFL3" else "armnn"
    if not head:
        raise InvalidModelError(f"{file.name} is empty")
    for pattern, name in _FORMATS:
        if re.match(pattern, head):
            return name
    # It starts as a checkpoint does, and only the archive's list of members tells.
    if head.startswith(b"PK") and re.search(_PT2_MEMBER, file.content[-(1 << 20) :]):
        raise InvalidModelError(f"{file.name} is {_EXPORTED_PROGRAM}")
    for pattern, what in _OTHER_FILES:
        if re.match(pattern, head, re.S):
            raise InvalidModelError(f"{file.name} is {what}")
    if file.content[-8:] == _TENSORFLOW_TABLE_END:
        raise InvalidModelError(f"{file.name} is {_TENSORFLOW}")
    if re.match(_ONNX_BINARY, head):
        return "onnx"
    if _looks_like_armnn(file.content):
        return "armnn"
    if head[:2] in (b"\xff\xfe", b"\xfe\xff"):
        raise InvalidModelError(
            f"{file.name} is UTF-16 text; save a text model as UTF-8, and never "
            "pipe a binary one through PowerShell's >"
        )
    raise InvalidModelError(f"{file.name} is not a TfLite, ONNX or .armnn file, or its beginning is damaged")


@contextmanager
def opened_model(path: PathLike) -> Iterator[InputFile]:
    """As `opened`, but of a bundle it gives the model, and it says what a folder is."""
    if os.path.isdir(path):
        is_saved_model = any(Path(path, name).exists() for name in ("saved_model.pb", "saved_model.pbtxt"))
        raise InvalidModelError(f"{path} is {_SAVED_MODEL if is_saved_model else 'a folder, not a model file'}")
    with opened(path) as file, unpacked(file) as model:
        yield model


def source_format(file: InputFile) -> str:
    """tflite or onnx."""
    if (found := format_of(file)) == "armnn":
        raise InvalidModelError(f"{file.name} is a .armnn file already; the source must be a TfLite or ONNX model")
    return found if found == "tflite" else "onnx"


def read_source(file: InputFile, signature: str | None = None, subgraph: int = 0) -> Lowerable:
    """The graph to convert. Each format's package is imported only when it is needed."""
    if source_format(file) == "tflite":
        from armnnc.parsers.tflite import read_tflite

        return read_tflite(file, signature, subgraph)
    if signature is not None:
        raise UsageError("only TfLite models have signatures")
    from armnnc.parsers.onnx import read_onnx

    return read_onnx(file, format_of(file))


def operator_tables() -> dict[str, dict[str, str]]:
    from armnnc.parsers.onnx.context import onnx_op
    from armnnc.parsers.tflite.context import tflite_op

    return {"tflite": tflite_op.limits(), "onnx": onnx_op.limits()}
