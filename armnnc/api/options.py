"""Everything that can be chosen about a conversion."""

from dataclasses import dataclass, field

from armnnc.backends import check_backend
from armnnc.errors import UsageError
from armnnc.parsers.driver import ParseOptions
from armnnc.serializer.releases import check_target
from armnnc.verification.options import VerifyOptions


@dataclass(frozen=True, kw_only=True)
class Options(ParseOptions):
    signature: str | None = None
    backend: str | None = None
    fp16: bool = False
    verify: bool = True
    strict: bool = False
    keep: bool = False
    verification: VerifyOptions = field(default_factory=VerifyOptions)
    # Hashing large files takes longer than converting them, so it is left out where nobody sees the report.
    provenance: bool = True

    def __post_init__(self) -> None:
        check_target(self.target)
        if self.backend is not None:
            check_backend(self.backend)
        if self.strict and not self.verify:
            raise UsageError("a strict conversion must be verified")
