"""The files beside a model that hold its weights."""

import os
from pathlib import Path

from armnnc.errors import InvalidModelError
from armnnc.files import InputFile, map_file, reading


class DataFiles:
    """`mapped` has the content of each by its real path, starting with the model's own."""

    def __init__(self, model: InputFile) -> None:
        self._model = model
        self.mapped = {os.path.realpath(model.path): model.content}

    def locate(self, location: str, tensor_name: str, offset: int | str, length: int | str) -> str:
        """The real path of the file in which a tensor claims those bytes. `mapped` has it afterwards."""
        model, subject = self._model, f"the external data {location!r} of tensor {tensor_name!r}"
        if model.from_stream:
            raise InvalidModelError(
                f"{subject} cannot be found from a pipe or from memory; pass the model's path instead"
            )
        # A download cache may keep both the model and its data as links into one other folder.
        folders = model.path.parent.resolve(), model.path.resolve().parent
        path = Path(os.path.realpath(model.path.parent / location.replace("\0", "")))
        if os.path.isabs(location) or not any(map(path.is_relative_to, folders)):
            raise InvalidModelError(f"{subject} lies outside the model's folder")
        if not os.path.isfile(path):
            raise InvalidModelError(f"{subject} is missing; it must lie beside the model")
        if str(path) not in self.mapped:
            with reading(path):
                self.mapped[str(path)] = map_file(path)
        content = self.mapped[str(path)]
        if bytes(content[:23]) == b"version https://git-lfs":
            raise InvalidModelError(f"{subject} is a Git LFS pointer; fetch the file with `git lfs pull`")
        if not (str(offset).isdecimal() and str(length).isdecimal()) or int(offset) + int(length) > len(content):
            raise InvalidModelError(
                f"{subject} is too short: it has {len(content):,} bytes, for {length} at offset {offset}"
            )
        return str(path)
