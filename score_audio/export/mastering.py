"""A take at its delivery rate, loudness and bit depth."""

import math

import numpy as np
import scipy.signal
import torch
from numpy.typing import NDArray

from ..audio import Clip
from ..loudness import CEILING_DBFS, from_decibels, loudness
from ..settings import Delivery

_OVERSAMPLING = 8
_BLOCK, _OVERLAP = 2**18, 64
_METER_MARGIN_DB = 0.05  # true-peak meters differ by about this much


def true_peak(clip: Clip) -> float:
    """The highest level between the samples too."""
    peak = clip.peak
    for channel in np.pad(clip.samples.numpy(), ((0, 0), (_OVERLAP, _OVERLAP))):
        for start in range(0, len(channel) - 2 * _OVERLAP, _BLOCK):
            block = channel[start : start + _BLOCK + 2 * _OVERLAP]
            fine = scipy.signal.resample_poly(block, _OVERSAMPLING, 1)
            edge = _OVERLAP * _OVERSAMPLING // 2  # where cutting the block rings
            peak = max(peak, float(np.abs(fine[edge:-edge]).max()))
    return peak


def master(clip: Clip, delivery: Delivery) -> Clip:
    """Resample, then apply one gain: to the loudness target if any, and under the ceiling.

    An edit that needs neither stays the user's own samples, unless the format would clip them.
    """
    clip = clip.resampled(delivery.sample_rate or clip.sample_rate)
    fits = clip.peak <= 1 or delivery.encoding == "wav32f"
    if clip.peak == 0 or (clip.keeps_level and delivery.lufs is None and fits):
        return clip
    gain = 1.0
    if delivery.lufs is not None and math.isfinite(measured := loudness(clip)):
        gain = from_decibels(delivery.lufs - measured)
    ceiling = from_decibels(CEILING_DBFS - _METER_MARGIN_DB)
    return clip.scaled(min(gain, ceiling / true_peak(clip)))


def to_16_bits(clip: Clip) -> NDArray[np.int16]:
    """(frames, channels), with triangular dither wherever a sample has to be rounded."""
    draws = torch.rand(2, *clip.samples.shape, generator=torch.Generator().manual_seed(0))
    scaled = clip.samples * 32768
    dither = (draws[0] - draws[1]) * (scaled != scaled.round()).any(0)
    return (scaled + dither).round().clamp(-32768, 32767).to(torch.int16).T.numpy()
