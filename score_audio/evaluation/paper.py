"""The paper's Table 1: the settings of each row, and the figures that it reports."""

from dataclasses import dataclass
from typing import Literal

from ..rewards.composite import Reward, Statistics, composite

# The paper does not print its own. These are the default CLAP's and Audiobox's on 18 clips of
# EzAudio-XL; docs/reproducing.md has the method.
ESTIMATED_STATISTICS = {"clap": Statistics(0.686, 0.125), "pq": Statistics(5.67, 0.67)}
METRICS = ("fd", "is", "clap", "aqa", "pq", "cu", "ce")
MATCHED_LOUDNESS = False  # it judges takes as generated


@dataclass(frozen=True)
class Row:
    name: str
    method: str
    scheme: Literal["none", "clap", "pq", "rank", "score"]
    reported: tuple[float, ...]  # means, in the order of METRICS; none if it is not the paper's
    alpha: float = 0.5

    def reward(self, clap: Reward, pq: Reward) -> Reward:
        """From the two standardized rewards. Standardizing changes no single reward's order."""
        if self.scheme in ("clap", "pq"):
            return clap if self.scheme == "clap" else pq
        return composite(clap, pq, self.alpha, by_rank=self.scheme == "rank")


ROWS = (
    Row("Naive", "naive", "none", (18.87, 11.32, 0.65, 90.05, 5.73, 5.02, 3.51)),
    Row("Best-of-N, CLAP", "best-of-n", "clap", (15.75, 11.63, 0.72, 91.57, 5.81, 5.07, 3.65)),
    Row("Best-of-N, PQ", "best-of-n", "pq", (17.74, 11.71, 0.67, 89.49, 6.32, 5.55, 3.84)),
    Row("Best-of-N, rank", "best-of-n", "rank", (16.89, 11.85, 0.70, 91.11, 6.21, 5.45, 3.81)),
    Row("Best-of-N, SCORE", "best-of-n", "score", (17.24, 11.86, 0.71, 91.43, 6.21, 5.44, 3.81)),
    Row("EvoSearch, rank", "evosearch", "rank", (15.92, 12.03, 0.71, 91.23, 6.16, 5.35, 3.73)),
    Row(
        "EvoSearch, SCORE 0.5", "evosearch", "score", (15.75, 11.93, 0.72, 91.63, 6.34, 5.53, 3.82)
    ),
    Row(
        "EvoSearch, SCORE 0.25",
        "evosearch",
        "score",
        (16.54, 12.04, 0.69, 90.61, 6.47, 5.66, 3.86),
        0.25,
    ),
    Row(
        "EvoSearch, SCORE 0.75",
        "evosearch",
        "score",
        (15.16, 11.86, 0.74, 92.35, 6.09, 5.29, 3.70),
        0.75,
    ),
)
REFINE_ROW = Row("Refine, SCORE", "refine", "score", ())
