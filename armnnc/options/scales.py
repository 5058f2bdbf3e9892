"""--mean and --std come in two units: for pixels from 0 to 1 if the deviation is below 1, or else from 0 to 255."""

from collections.abc import Iterable, Sequence

from armnnc.errors import UsageError

# No deviation of pixels from 0 to 1 is larger, even one that is meant to narrow them.
_LARGEST_FOR_FRACTIONS = 16


def _flags(mean: Iterable[float], std: Iterable[float], factor: float = 1) -> str:
    means, deviations = (",".join(f"{factor * each:.6g}" for each in numbers) for numbers in (mean, std))
    return f"--mean {means} --std {deviations}"


def _likely_meaning(mean: Sequence[float], std: Sequence[float]) -> str:
    if max(map(abs, std)) < 1:
        return f"{_flags(mean, (1 / each for each in std))}   for (pixel - mean) * std, with pixels from 0 to 255"
    if max(map(abs, std)) <= _LARGEST_FOR_FRACTIONS:
        return f"{_flags(mean, std, 255)}   for (pixel - mean) / std, with pixels from 0 to 1"
    levels = (mean[at % len(mean)] * std[at % len(std)] for at in range(max(len(mean), len(std))))
    return f"{_flags(levels, std)}   for pixel / std - mean, with pixels from 0 to 255"


def refuse_two_meanings(mean: Sequence[float] | None, std: Sequence[float] | None) -> None:
    """The mean must have the unit that the deviations have."""
    if mean is None and std is None:
        return
    mean = [0] if mean is None or not len(mean) else mean
    std = [1] if std is None or not len(std) else std
    peak = max(map(abs, mean))
    are_fractions = peak <= 1 and max(map(abs, std)) < 1
    are_levels = not 0 < peak <= 1 and min(map(abs, std)) >= 1
    if not (are_fractions or are_levels):
        # With so large a deviation, less than a level makes no difference.
        literal = _flags(mean, std, 1 / 255) if max(map(abs, std)) < 255 else _flags([0], std)
        raise UsageError(
            f"{_flags(mean, std)} can mean two things. Give one of these:\n"
            f"  {_likely_meaning(mean, std)}\n"
            f"  {literal}   for (pixel - mean) / std, with pixels from 0 to 255"
        )
