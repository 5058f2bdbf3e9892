"""Writes the C++ header for a .armnn file."""

from pathlib import Path

from armnnc.api.loading import network_in
from armnnc.errors import OutputError
from armnnc.files import PathLike, opened, refuse_to_overwrite, would_replace, write_file, writing
from armnnc.header.spelling import check_class_name, class_name_for
from armnnc.header.writing import OPENING, header_text
from armnnc.serializer.compatibility import oldest_release


def _refuse_to_replace_other_code(destination: PathLike) -> None:
    """An empty file is one that a build system or a shell has only just made."""
    if would_replace(destination):
        with writing(destination), open(destination, encoding="utf-8-sig", errors="replace") as file:
            start = file.read(len(OPENING))
        if start not in ("", OPENING):
            raise OutputError(
                f"cannot write {destination}: `armnnc header` did not write it; choose another name with -o"
            )


def write_header(file: PathLike, destination: PathLike, *, class_name: str | None = None) -> str:
    """Writes a C++17 class that loads and runs the file, and returns its name. By default that follows the file's."""
    if class_name is not None:
        check_class_name(class_name)
    refuse_to_overwrite(destination, [file])
    _refuse_to_replace_other_code(destination)
    with opened(file) as model:
        network = network_in(model)
        path = Path("model.armnn" if model.from_stream else model.name)
        class_name = class_name or class_name_for(path.stem)
        text = header_text(network, path.name, class_name, oldest_release(network, model.content))
    write_file(destination, text.encode())
    return class_name
