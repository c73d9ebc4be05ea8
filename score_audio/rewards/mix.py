"""A reward without its judges: all that is needed to weigh judged takes at any α."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any, NamedTuple

from ..directions import LIKE
from ..errors import require_range
from ..settings import SHARE


class Share(NamedTuple):
    """One composite's part in a term's weight."""

    slider: str  # which composite, for whoever moves its α
    alpha: float
    prompt_side: bool


def weight_of(shares: Iterable[Share]) -> float:
    return prod(share.alpha if share.prompt_side else 1 - share.alpha for share in shares)


@dataclass(frozen=True)
class Column:
    label: str  # in a take's scores
    checkpoint: str
    statistics: dict[str, float] | str | None
    shares: tuple[Share, ...]  # from the innermost composite out
    drawing: Mapping[str, Any] | None = None  # of a timing judge's guide

    @property
    def weight(self) -> float:
        return weight_of(self.shares)


@dataclass(frozen=True)
class Mix:
    columns: tuple[Column, ...]
    by_rank: bool
    matcher: int | None  # the column of prompt match

    @property
    def labels(self) -> list[str]:
        return [column.label for column in self.columns]

    @property
    def matchers(self) -> list[int]:
        """The columns that together tell a library's weak matches from the others."""
        labels = (label.rstrip("0123456789") for label in self.labels)
        return [n for n, label in enumerate(labels) if n == self.matcher or label == LIKE]

    @property
    def drawing(self) -> Mapping[str, Any] | None:
        return next(filter(None, (column.drawing for column in self.columns)), None)

    def combine(self, parts: Sequence[float]) -> float:
        """The paper's equation 3."""
        return sum(part * column.weight for part, column in zip(parts, self.columns, strict=True))

    def at(self, alpha: float) -> "Mix":
        """With the outermost composite at another α."""
        return self.with_alphas({share.slider: alpha for share in self.columns[0].shares[-1:]})

    def with_alphas(self, by_slider: Mapping[str, float]) -> "Mix":
        for alpha in by_slider.values():
            require_range("Alpha", alpha, SHARE)

        def moved(column: Column) -> Column:
            shares = (s._replace(alpha=by_slider.get(s.slider, s.alpha)) for s in column.shares)
            return replace(column, shares=tuple(shares))

        return replace(self, columns=tuple(map(moved, self.columns)))
