"""Beds: loops that hold their level and colour, in mono or stereo."""

from dataclasses import replace

import numpy as np
import scipy.fft
import torch
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor

from ..audio.clip import Clip
from ..audio.loudness import as_output
from ..diffusion.source import Finish, Looper, Marks, Source
from ..settings import DELIVERY_RATE, Bed

Samples = NDArray[np.float32]

_LOWEST_BAND = 60  # hertz; the others follow in octaves
_FRAME_SECONDS = 0.05
_MOST_CHANGE = 2  # in amplitude, so that the gaps of a sparse sound stay gaps
_MOST_OVER_USUAL = 3  # in power
_WIDTH_SECONDS = 0.005


def bed_source(generator: Looper, window_seconds: float, bed: Bed) -> Source:
    inner = generator.looped(bed.seconds)

    def finished(mono: Tensor) -> Tensor:
        if bed.seconds > window_seconds and mono.isfinite().all():
            mono = torch.from_numpy(held(mono[0].numpy(), inner.sample_rate, window_seconds))[None]
        return _widened(mono, inner.sample_rate) if bed.stereo else mono

    return replace(inner, decode=lambda clean: torch.stack([*map(finished, inner.decode(clean))]))


def held(loop: Samples, rate: int, seconds: float) -> Samples:
    """With each octave's level evened out over spans of `seconds`. What is quicker stays."""
    spectrum, hertz = scipy.fft.rfft(loop), scipy.fft.rfftfreq(len(loop), 1 / rate)
    octaves = np.log2(hertz.clip(_LOWEST_BAND) / _LOWEST_BAND).astype(np.float32)
    octaves = octaves.clip(max=(top := int(octaves[-1])))
    total = np.zeros_like(loop)
    for octave in range(top + 1):
        band = scipy.fft.irfft(spectrum * (1 - abs(octaves - octave)).clip(0), len(loop))
        total += band * _evening(band, rate, seconds)
    return total


def _evening(band: Samples, rate: int, seconds: float) -> Samples:
    count = round(len(band) / (_FRAME_SECONDS * rate))
    starts = np.arange(count) * len(band) // count
    powers, gains = np.add.reduceat(band**2, starts, dtype=np.float64), np.ones(count)
    span = round(seconds / _FRAME_SECONDS)
    # A crackle or a splash must not turn down the sound around it.
    powers = np.minimum(powers, _MOST_OVER_USUAL * ndimage.median_filter(powers, span, mode="wrap"))
    for _ in range(3):  # smoothing blunts each correction
        slow = ndimage.gaussian_filter1d(powers * gains**2, span / 3, mode="wrap")
        levels = np.log(slow + 1e-20) / 2
        gains = (gains * np.exp(levels.mean() - levels)).clip(1 / _MOST_CHANGE, _MOST_CHANGE)
    centres = starts + len(band) / count / 2
    return np.interp(np.arange(len(band)), centres, gains, period=len(band)).astype(np.float32)


def _widened(mono: Tensor, rate: int) -> Tensor:
    """The side is in quadrature with the middle, so both channels are as loud and sum to mono."""
    shift = round(_WIDTH_SECONDS * rate)
    side = (mono.roll(shift, 1) - mono.roll(-shift, 1)) / 2
    return torch.cat([mono + side, mono - side])


class BedFinish(Finish):
    def deliver(self, take: Clip, matched: bool) -> Clip:
        return as_output(replace(take, loops=True), matched)

    def preview(self, take: Clip) -> Clip:
        return replace(take, loops=True).resampled(DELIVERY_RATE)

    @property
    def marks(self) -> Marks:
        return Marks(0, 1, loop_rate=DELIVERY_RATE)
