"""A take at its delivery rate, loudness and bit depth."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import scipy.signal
import torch
from torch import Tensor

from ..audio.clip import Clip, Spliced
from ..audio.loudness import CEILING_DBFS, from_decibels, loudness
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


def master(audio: Spliced, delivery: Delivery) -> Spliced:
    """Resample, then apply one gain: to the loudness target if any, and under the ceiling.

    The user's own samples stay as they are if neither is asked for, unless the format would clip.
    """
    own_rate, origin = audio.clip.sample_rate, audio.clip.origin
    rate = delivery.sample_rate if isinstance(delivery.sample_rate, int) else own_rate
    is_kept = audio.clip.keeps_level and delivery.lufs is None and rate == own_rate
    if is_kept and (delivery.depth.endswith("f") or audio.peak <= 1):
        return audio
    clip = audio.whole()
    repeats = clip.loops or bool(origin and (0, audio.frames - 1) in origin.loop_spans)
    clip = replace(
        replace(clip, loops=repeats).resampled(rate), loops=clip.loops, keeps_level=False
    )
    if clip.peak == 0:
        return Spliced(clip)
    gain = 1.0
    if delivery.lufs is not None and math.isfinite(measured := loudness(clip)):
        gain = from_decibels(delivery.lufs - measured)
    ceiling = from_decibels(CEILING_DBFS - _METER_MARGIN_DB)
    return Spliced(clip.scaled(min(gain, ceiling / true_peak(clip))))


def dithered(blocks: Iterable[Tensor], bits: int) -> Iterator[Tensor]:
    """On the steps of that depth, with triangular dither wherever a sample has to be rounded."""
    generator, steps = torch.Generator().manual_seed(0), 2 ** (bits - 1)
    for block in blocks:
        draws, scaled = torch.rand(2, *block.shape, generator=generator), block * steps
        dither = (draws[0] - draws[1]) * (scaled != scaled.round())
        yield (scaled + dither).round().clamp(-steps, steps - 1) / steps
