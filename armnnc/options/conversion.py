"""All the options of one conversion, check or verification."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import field
from typing import Any

from armnnc.errors import UsageError
from armnnc.files import PathLike
from armnnc.options.flags import Group, flags_of, group
from armnnc.options.model import ParseOptions, PrecisionOptions
from armnnc.options.verification import Acceptance, VerifyOptions


@group
class Options(Acceptance, PrecisionOptions, ParseOptions):
    verification: VerifyOptions = field(default_factory=VerifyOptions)
    # Hashing large files takes longer than converting them, so it is left out where nobody sees the report.
    provenance: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.int8 and not self.verification.data:
            raise UsageError(
                "--int8 needs --data: some dozens of real inputs, such as a folder of photos, to calibrate on"
            )
        if self.min_snr is not None and not self.verify:
            raise UsageError("--min-snr is checked by verification, so it cannot go with --no-verify")

    @classmethod
    def of(cls, *groups: Group, provenance: bool) -> "Options":
        """With the defaults for whatever these groups leave out."""
        chosen = {each.name: getattr(given, each.name) for given in groups for each, _ in flags_of(given)}
        return cls.of_values(chosen, provenance=provenance)

    @classmethod
    def of_values(cls, values: Mapping[str, Any], *, provenance: bool) -> "Options":
        """By the names of the fields, those of `verification` too."""
        chosen = dict(values)
        verifying = {each.name: chosen.pop(each.name) for each, _ in flags_of(VerifyOptions) if each.name in chosen}
        return cls(**chosen, verification=VerifyOptions(**verifying), provenance=provenance)

    @property
    def data_paths(self) -> Sequence[PathLike]:
        """The files and folders besides the model that the work reads."""
        others = (self.verification.runner, self.verification.labels, *self.set_inputs.values())
        files = [each for each in others if isinstance(each, str | os.PathLike) and os.path.isfile(each)]
        return [*self.verification.data, *files]
