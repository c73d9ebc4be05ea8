"""Standardize, weight and rank: arithmetic on a table of raw scores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import isfinite
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import NDArray

from ..errors import ScoreError, require_range
from ..settings import DEFAULT_ALPHA, SHARE
from .mix import Column, Mix, Share, weight_of

if TYPE_CHECKING:
    from .judge import Judge

Table = NDArray[np.float64]

TIE = 1e-6
NO_SPREAD = 1e-5  # equal takes differ by about this much from rounding alone
_KNOWN_TAKES = 4  # a judge's known spread counts as much as this many takes
_LEAST_OF_KNOWN = 0.5  # or the rounding between near twins would weigh like a real difference


def loudness_name(matched: bool) -> str:
    return "matched" if matched else "as generated"


@dataclass(frozen=True)
class Statistics:
    mean: float
    std: float
    matched: bool | None = None  # the loudness setting of a calibration

    def __post_init__(self) -> None:
        if not (isfinite(self.mean) and isfinite(self.std) and self.std > 0):
            raise ScoreError(
                "Statistics need a finite mean and a standard deviation above 0, "
                f"not {self.mean} and {self.std}."
            )


@dataclass(frozen=True)
class Term:
    judge: "Judge"
    axis: str
    statistics: Statistics | Literal["first takes"] | None = None
    shares: tuple[Share, ...] = ()

    @property
    def weight(self) -> float:
        return weight_of(self.shares)

    @property
    def described_statistics(self) -> dict[str, float] | str | None:
        if isinstance(self.statistics, Statistics):
            return {"mean": self.statistics.mean, "std": self.statistics.std}
        return self.statistics

    def standardized(self, scores: Table, first: Table) -> Table:
        if self.statistics is None:
            return scores
        if isinstance(self.statistics, Statistics):
            return (scores - self.statistics.mean) / self.statistics.std
        spread = float(first.std())
        if known := self.judge.spreads.get(self.axis):
            pooled = np.average([spread**2, known**2], weights=[len(first), _KNOWN_TAKES]) ** 0.5
            spread = max(pooled, _LEAST_OF_KNOWN * known)
            spread = min(spread, known) if self.judge.finds_faults else spread
        return (scores - first.mean()) / spread if spread >= NO_SPREAD else np.zeros_like(scores)


@dataclass(frozen=True)
class Reward:
    terms: tuple[Term, ...]
    by_rank: bool = False

    @property
    def judges(self) -> list["Judge"]:
        return list({term.judge.fingerprint: term.judge for term in self.terms}.values())

    @property
    def labels(self) -> list[str]:
        """Each term's name in a take's scores. A second CLAP checkpoint is "clap2"."""
        labels = []
        for term in self.terms:
            alike = [judge.fingerprint for judge in self.judges if term.axis in judge.axes]
            nth = alike.index(term.judge.fingerprint)
            labels.append(f"{term.axis}{nth + 1}" if nth else term.axis)
        return labels

    @property
    def mix(self) -> Mix:
        columns = (
            Column(label, t.judge.checkpoint, t.described_statistics, t.shares, t.judge.drawing)
            for label, t in zip(self.labels, self.terms, strict=True)
        )
        matcher = next((n for n, term in enumerate(self.terms) if term.judge.embeds), None)
        return Mix(tuple(columns), self.by_rank, matcher)

    @property
    def is_fixed(self) -> bool:
        return all(isinstance(term.statistics, Statistics) for term in self.terms)

    @property
    def alpha(self) -> float:
        """That of its outermost composite."""
        return self.terms[0].shares[-1].alpha if self.terms[0].shares else DEFAULT_ALPHA

    def at(self, alpha: float) -> "Reward":
        return self.weighed_as(self.mix.at(alpha))

    def weighed_as(self, mix: Mix) -> "Reward":
        columns = zip(self.terms, mix.columns, strict=True)
        return replace(self, terms=tuple(replace(t, shares=c.shares) for t, c in columns))

    def check(self, prompt: str, matched: bool) -> None:
        """Refuse, before any work, what would make the ranking wrong."""
        for term in self.terms:
            term.judge.check_prompt(prompt)
            measured = term.statistics.matched if isinstance(term.statistics, Statistics) else None
            if measured is not None and measured != matched:
                raise ScoreError(
                    f'The statistics were measured with loudness "{loudness_name(measured)}", but '
                    f'takes are judged with "{loudness_name(matched)}". Change the loudness '
                    f"setting, or calibrate {'without' if matched else 'with'} --as-generated."
                )

    def parts(self, scores: Table, first: Table) -> Table:
        """What the weights multiply: (takes, terms) ranks or z, by the statistics of `first`."""
        columns = [
            ranks(column) if self.by_rank else term.standardized(column, firsts)
            for term, column, firsts in zip(self.terms, scores.T, first.T, strict=True)
        ]
        return np.stack(columns, 1)


def single(judge: "Judge", axis: str | None = None) -> Reward:
    """One judge's raw score, on its first axis by default."""
    if axis is not None and axis not in judge.axes:
        raise ScoreError(f"{judge.title} scores {', '.join(judge.axes)}, not {axis}.")
    return Reward((Term(judge, axis or judge.axes[0]),))


def only_term(reward: Reward) -> Term:
    if len(reward.terms) > 1:
        raise ScoreError(
            "Standardize takes a single reward, not a composite. "
            "Put one Standardize between each reward and Composite Reward."
        )
    return reward.terms[0]


def standardize(reward: Reward, statistics: Statistics | None = None) -> Reward:
    """The paper's equation 2, by a search's first takes unless statistics are given."""
    return Reward((replace(only_term(reward), statistics=statistics or "first takes"),))


def composite(
    prompt: Reward, quality: Reward, alpha: float, by_rank: bool = False, slider: str = ""
) -> Reward:
    """SCORE, or the paper's rank aggregation baseline. Either side may be a composite."""
    require_range("Alpha", alpha, SHARE)
    terms = []
    for side, prompt_side in ((prompt, True), (quality, False)):
        if len(side.terms) > 1 and side.by_rank != by_rank:
            raise ScoreError(
                "This chain mixes SCORE with rank aggregation. "
                "Set every Composite Reward in it to the same aggregation."
            )
        for term in side.terms:
            # Left raw, a reward's scale and not α would decide the mix.
            statistics = term.statistics or (None if by_rank else "first takes")
            shares = (*term.shares, Share(slider, alpha, prompt_side))
            terms.append(replace(term, statistics=statistics, shares=shares))
    return Reward(tuple(terms), by_rank)


def blend(rewards: Sequence[tuple[Reward, float]]) -> Reward:
    """Any number of rewards by their weights, as a chain of composites."""
    (blended, total), *others = rewards
    for reward, weight in others:
        share = total / (total + weight) if total + weight else 1
        blended = composite(blended, reward, share, slider=reward.labels[0])
        total += weight
    return blended


def ranks(scores: Table) -> Table:
    """1 for the lowest score, with ties averaged."""
    result = np.empty(len(scores))
    above = 0
    for tied in _ties(scores.tolist()):
        result[tied] = len(scores) - above - (len(tied) - 1) / 2
        above += len(tied)
    return result


def best_first(rewards: Sequence[float]) -> list[int]:
    """Indices by falling reward; of tied takes, the earlier comes first."""
    return [index for tied in _ties(rewards) for index in sorted(tied)]


def _ties(values: Sequence[float]) -> list[list[int]]:
    """Indices from the highest value down, grouped with the highest value that they tie with."""
    groups: list[list[int]] = []
    for index in sorted(range(len(values)), key=lambda index: -values[index]):
        if groups and values[groups[-1][0]] - values[index] <= TIE:
            groups[-1].append(index)
        else:
            groups.append([index])
    return groups
