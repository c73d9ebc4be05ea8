"""The exceptions that users are meant to read."""

import re

# What reading JSON of the wrong shape can raise.
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)


class ScoreError(Exception):
    """A problem that the user can fix. The message says how, in one line for each argument."""

    def __str__(self) -> str:
        return "\n".join(map(str, self.args))


class AllRejected(ScoreError):
    """No take of a pool could be judged."""


def require_range(name: str, value: float, limits: tuple[float, float], unit: str = "") -> None:
    low, high = limits
    if not low <= value <= high:  # also refuses NaN
        raise ScoreError(f"{name} must be from {low} to {high}{unit}, not {value}.")


def require_count(name: str, value: int, limits: tuple[int, int], unit: str = "") -> None:
    if type(value) is not int:  # True would name its takes "True:0"
        raise ScoreError(f"{name} must be a whole number, not {value}.")
    require_range(name, value, limits, unit)


def is_out_of_memory(error: BaseException) -> bool:
    if type(error).__name__.endswith("MemoryError"):  # Python's, NumPy's and CUDA's
        return True
    phrases = "out of memory|allocate memory|not enough memory|alloc_failed|paging file"
    return bool(re.search(phrases, str(error), re.IGNORECASE))


def first_line(error: BaseException) -> str:
    """A library's error, short enough to quote inside one of ours."""
    lines = str(error).strip().splitlines()
    return lines[0][:200].rstrip(".") if lines else type(error).__name__
