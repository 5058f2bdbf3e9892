"""How long work tells its caller where it stands."""

from collections.abc import Callable

# Is told what is going on, and how many of how many parts are done.
Progress = Callable[[str, int, int], None]
# The same within one stage.
StageProgress = Callable[[int, int], None]


def no_progress(stage: str, done: int, total: int) -> None:
    """The Progress of a caller that shows none."""
