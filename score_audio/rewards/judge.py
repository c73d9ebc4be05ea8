"""What every reward model is: a scorer of fixed windows of mono audio."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..audio import Clip
from ..runtime import Runtime

WINDOW_SECONDS = 10

Embedding = NDArray[np.float16]


class Judge(ABC):
    title: str  # for progress
    axes: tuple[str, ...]  # the scores that one pass gives
    sample_rate: int
    window_bytes: int  # working memory
    spreads: Mapping[str, float] = {}  # by axis: how far takes of one prompt usually differ
    embeds: bool = False  # it scores prompt match, and says which clips sound alike

    def __init__(self, checkpoint: str, fingerprint: str, runtime: Runtime) -> None:
        self.checkpoint, self.fingerprint, self.runtime = checkpoint, fingerprint, runtime

    @abstractmethod
    def score_windows(self, windows: Sequence[Tensor], prompts: Sequence[str]) -> Tensor:
        """(windows, axes) scores for mono windows of at most ten seconds.

        If the judge embeds, each row goes on with the window's embedding.
        """

    def check_prompt(self, prompt: str) -> None:  # noqa: B027
        """Refuse, before any take is made, a prompt that this judge cannot read whole."""

    def resample(self, mono: Clip) -> Tensor:
        return mono.resampled(self.sample_rate).samples[0]

    def score(self, clips: Sequence[Clip], prompts: Sequence[str]) -> Iterator[dict[str, float]]:
        return (scores for scores, _ in self.listen(clips, prompts))

    def listen(
        self,
        clips: Sequence[Clip],
        prompts: Sequence[str],
        before_batch: Callable[[], None] = lambda: None,
    ) -> Iterator[tuple[dict[str, float], Embedding]]:
        """Each clip's scores and embedding: the mean over its windows, weighted by their length."""
        size = WINDOW_SECONDS * self.sample_rate
        split = [self.resample(clip.mono()).split(size) for clip in clips]
        pairs = [
            (w, prompt) for windows, prompt in zip(split, prompts, strict=True) for w in windows
        ]

        def run(batch: Sequence[tuple[Tensor, str]]) -> Tensor:
            before_batch()
            return self.score_windows([w for w, _ in batch], [prompt for _, prompt in batch]).cpu()

        rows = self.runtime.in_batches(pairs, run, self.window_bytes)
        for windows in split:
            lengths = torch.tensor([len(window) for window in windows], dtype=torch.float64)
            mean = lengths @ torch.stack([next(rows) for _ in windows]).double() / lengths.sum()
            scores, embedding = mean.tensor_split([len(self.axes)])
            unit = torch.nn.functional.normalize(embedding, dim=0).half().numpy()
            yield dict(zip(self.axes, scores.tolist(), strict=True)), unit
