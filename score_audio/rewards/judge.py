"""What every reward model is: it forms an impression of a clip, and scores that against a brief."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..audio.clip import Clip
from ..runtime.devices import Runtime
from ..settings import MAX_SECONDS

WINDOW_SECONDS = 10


@dataclass(frozen=True)
class Brief:
    """What a clip is meant to be."""

    prompt: str
    avoid: str = ""


class Judge(ABC):
    title: str  # for progress
    axes: tuple[str, ...]  # the scores that one pass gives
    sample_rate: int
    window_bytes: int  # working memory
    window_seconds: int | None = WINDOW_SECONDS  # None hears each clip whole
    spreads: Mapping[str, float] = {}  # by axis: how far takes of one prompt usually differ
    reads_prompts: bool = True  # in `score_windows`; if not, one pass serves every brief
    embeds: bool = False  # it scores prompt match, and its impressions say which clips sound alike
    finds_faults: bool = False  # so a wider spread means many faults, each as bad as ever
    keeps_time: bool = False  # it hears a clip as it is, with no silence cut
    drawing: Mapping[str, Any] | None = None  # a guide for the panel to draw
    checksum: str = ""  # of all its weights; the fingerprint samples them

    def __init__(self, checkpoint: str, fingerprint: str, runtime: Runtime) -> None:
        self.checkpoint, self.fingerprint, self.runtime = checkpoint, fingerprint, runtime

    @property
    def ears(self) -> "Judge":
        """The judge whose impressions it interprets."""
        return self

    @property
    def hearing(self) -> str:
        """Names its impressions in the store."""
        return self.fingerprint

    @abstractmethod
    def score_windows(self, windows: Sequence[Tensor], prompts: Sequence[str]) -> Tensor:
        """A row for each mono window: its scores by axis, unless `interpret` is overridden."""

    def split(self, samples: Tensor) -> Sequence[Tensor]:
        return samples.split((self.window_seconds or MAX_SECONDS + 1) * self.sample_rate)

    def impression(self, rows: Tensor, lengths: Sequence[int]) -> Tensor:
        """All that is stored of a clip: the mean of its windows' rows, weighted by their length."""
        weights = torch.tensor(lengths, dtype=torch.float64)
        return (weights @ rows.double() / weights.sum()).float()

    def interpret(self, impression: Tensor, brief: Brief) -> dict[str, float]:
        """A clip's scores, by axis."""
        return dict(zip(self.axes, impression.tolist(), strict=True))

    def check_prompt(self, prompt: str) -> None:  # noqa: B027
        """Refuse, before any take is made, a prompt that this judge cannot read whole."""

    def resample(self, mono: Clip) -> Tensor:
        return mono.resampled(self.sample_rate).samples[0]

    def score(self, clips: Sequence[Clip], prompts: Sequence[str]) -> Iterator[dict[str, float]]:
        return map(self.interpret, self.ears.listen(clips, prompts), map(Brief, prompts))

    def listen(
        self,
        clips: Sequence[Clip],
        prompts: Sequence[str],
        before_batch: Callable[[], None] = lambda: None,
    ) -> Iterator[Tensor]:
        """Each clip's impression."""
        split = [self.split(self.resample(clip.mono())) for clip in clips]
        pairs = [
            (w, prompt) for windows, prompt in zip(split, prompts, strict=True) for w in windows
        ]

        def run(batch: Sequence[tuple[Tensor, str]]) -> Tensor:
            before_batch()
            return self.score_windows([w for w, _ in batch], [prompt for _, prompt in batch]).cpu()

        rows = self.runtime.in_batches(pairs, run, self.window_bytes)
        for windows in split:
            own = torch.stack([next(rows) for _ in windows])
            yield self.impression(own, [len(window) for window in windows])
