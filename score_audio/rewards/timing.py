"""On these beats: how well a clip's loudness follows a guide. It needs no model."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ..audio import contour
from ..audio.contour import FRAME_RATE, Curve
from ..audio.guide import REST, Guide
from ..directions import TIMING
from ..runtime.devices import Runtime
from .judge import WINDOW_SECONDS, Brief, Judge

_TOLERANCE_SECONDS = 0.04
_FULL_RISE = 0.4  # on a contour: a start that is as clear as it need be


class Following(Judge):
    """From 0 to 1."""

    title = "the guide"
    axes = (TIMING,)
    sample_rate, window_bytes = contour.SAMPLE_RATE, 2**22
    spreads: Mapping[str, float] = {TIMING: 0.1}
    reads_prompts, keeps_time = False, True

    def __init__(self, guide: Guide, runtime: Runtime) -> None:
        super().__init__("hits" if guide.hits else "guide", guide.version, runtime)
        self._guide, self.drawing = guide, guide.drawing()

    @property
    def hearing(self) -> str:
        return "frame powers"  # the same for every guide

    def score_windows(self, windows: Sequence[Tensor], prompts: Sequence[str]) -> Tensor:
        whole = torch.empty(WINDOW_SECONDS * FRAME_RATE)
        powers = (torch.from_numpy(contour.frame_powers(window.numpy())) for window in windows)
        return pad_sequence([whole, *powers], batch_first=True)[1:]

    def impression(self, rows: Tensor, lengths: Sequence[int]) -> Tensor:
        return rows.flatten()[: math.ceil(sum(lengths) / contour.HOP)].clone()

    def interpret(self, impression: Tensor, brief: Brief) -> dict[str, float]:
        guide = self._guide
        frames = max(len(impression), contour.frames(guide.end) + 1)
        levels = contour.fitted(contour.contour(impression.numpy()), frames)
        if guide.hits:
            return {TIMING: _landing(levels, guide)}
        width = 2 * contour.frames(_TOLERANCE_SECONDS) + 1
        both = ndimage.uniform_filter1d(
            np.stack([guide.over_noise(levels), guide.curve(frames)]), width
        )
        return {TIMING: float(both.min(0).sum() / both.max(0).sum())}


def _landing(levels: Curve, guide: Guide) -> float:
    """The share of hits that a sound starts on, less for other starts and for loud rests."""
    climbs, reach = contour.rises(levels), contour.frames(_TOLERANCE_SECONDS)
    starts = (climbs / _FULL_RISE).clip(0, 1) * (climbs == ndimage.maximum_filter1d(climbs, reach))
    nearness, landed = np.zeros(len(levels)), []
    for hit in map(contour.frames, guide.hits):
        near = np.arange(max(0, hit - 4 * reach), min(len(levels), hit + 4 * reach))
        bell = np.exp(-(((near - hit) / reach) ** 2) / 2)
        nearness[near] = np.maximum(nearness[near], bell)
        landed.append((bell * starts[near]).max())
    on_time = (nearness * climbs**2).sum() / max(float((climbs**2).sum()), 1e-12)
    rests = levels[guide.curve(len(levels)) <= np.float32(REST)]
    quiet = 1 - (rests.mean() if len(rests) else 0)
    return float(np.mean(landed) * (on_time + quiet) / 2)
