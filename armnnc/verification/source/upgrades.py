"""When a newer LiteRT may run a model that the installed one does not."""

import re

# Earlier ones fail on some of today's exports, such as dense layers of 16 bits, with errors that do not say so.
_RECENT = (2, 4)


def upgrade_hint(source_format: str, error: str) -> str:
    """To follow the runtime's error."""
    if source_format != "tflite" or "custom op" in error:
        return ""
    from importlib import metadata

    try:
        installed = metadata.version("ai-edge-litert")
    except metadata.PackageNotFoundError:
        return ""
    is_old = tuple(map(int, re.findall(r"\d+", installed)[:2])) < _RECENT or "find op for builtin" in error
    return f" (this is LiteRT {installed}; try a newer one: pip install --upgrade ai-edge-litert)" if is_old else ""
