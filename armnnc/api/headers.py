"""Writes the C++ header for a .armnn file."""

from pathlib import Path

from armnnc.api.loading import network_in, refuse_to_replace_model
from armnnc.files import PathLike, opened, refuse_to_overwrite, write_file
from armnnc.header.spelling import check_class_name, class_name_for
from armnnc.header.writing import header_text
from armnnc.serializer.compatibility import oldest_release


def write_header(file: PathLike, destination: PathLike, *, class_name: str | None = None) -> str:
    """Writes a C++17 class that loads and runs the file, and returns its name. By default that follows the file's."""
    if class_name is not None:
        check_class_name(class_name)
    refuse_to_overwrite(destination, [file])
    refuse_to_replace_model(destination)
    with opened(file) as model:
        network = network_in(model)
        path = Path("model.armnn" if model.from_stream else model.name)
        class_name = class_name or class_name_for(path.stem)
        text = header_text(network, path.name, class_name, oldest_release(network, model.content))
    write_file(destination, text.encode())
    return class_name
