"""Loudness, and the level at which a take is delivered."""

import math
from dataclasses import replace

import numpy as np
import pyloudnorm
import torch
from scipy import ndimage
from torch import Tensor

from .clip import Clip

TARGET_LUFS = -23.0
CEILING_DBFS = -1.0
SILENCE_DBFS = -60.0
_DUCKING_SECONDS = 0.03
_GATE_SECONDS, _GATE_LUFS, _OFFSET_DB = 0.4, -70, -0.691
# The standard's filters at any rate: gain, Q, frequency and kind. pyloudnorm's own meter knows
# only five channels.
_K_WEIGHTING = (
    (3.99984385397, 0.7071752369554193, 1681.9744509555319, "high_shelf_DeMan"),
    (0.0, 0.5003270373253953, 38.13547087613982, "high_pass_DeMan"),
)
_WEIGHTS = {"LFE": 0} | dict.fromkeys(("BL", "BR", "BC", "SL", "SR", "TBL", "TBC", "TBR"), 1.41)


def from_decibels(decibels: float) -> float:
    return float(10 ** (decibels / 20))


def rejection(clip: Clip) -> str | None:
    """Why a clip has no level to speak of."""
    if not math.isfinite(peak := clip.peak):
        return "not finite"
    if peak < from_decibels(SILENCE_DBFS):
        return "silent"
    return None


def loudness(clip: Clip) -> float:
    """BS.1770 loudness in LUFS, or minus infinity where there is nothing to hear.

    It is measured at full scale and repeated to fill the meter's block, so quiet and short
    clips are not gated away.
    """
    if (peak := clip.peak) == 0:
        return -math.inf
    rate, repeats = clip.sample_rate, math.floor(_GATE_SECONDS / clip.seconds) + 1
    frames = repeats * clip.samples.shape[1]
    hops = np.arange(round((frames / rate - _GATE_SECONDS) / (_GATE_SECONDS / 4)) + 1) / 4
    starts, stops = (
        np.minimum((_GATE_SECONDS * ends * rate).astype(int), frames) for ends in (hops, hops + 1)
    )
    blocks = np.zeros(len(hops))
    for channel, speaker in zip(clip.samples, clip.speakers, strict=True):
        samples = np.tile((channel / peak).double().numpy(), repeats)
        for shape in _K_WEIGHTING:
            samples = pyloudnorm.IIRfilter(*shape[:3], rate, shape[3]).apply_filter(samples)
        energy = np.append(0, np.square(samples, out=samples).cumsum(out=samples))
        blocks += _WEIGHTS.get(speaker, 1) * (energy[stops] - energy[starts])
    blocks *= from_decibels(_OFFSET_DB) ** 2 / (_GATE_SECONDS * rate)
    if not len(loud := blocks[blocks > from_decibels(_GATE_LUFS) ** 2]):
        return -math.inf
    return 10 * math.log10(loud[loud > loud.mean() / 10].mean()) + 20 * math.log10(peak)


def matching_gain(clip: Clip, measured: Clip | None = None) -> float:
    """Brings the clip, or this mix of it, to the target, or lower if it would pass the ceiling."""
    to_target = from_decibels(TARGET_LUFS - loudness(measured or clip))
    return min(to_target, from_decibels(CEILING_DBFS) / clip.peak)


def as_output(clip: Clip, matched: bool) -> Clip:
    """A generated take at the target loudness or its own, turned down if that would clip."""
    if rejection(clip):
        return replace(clip, samples=clip.samples.nan_to_num(0, 0, 0).clamp(-1, 1))
    if matched:
        return clip.scaled(matching_gain(clip))
    return clip.scaled(from_decibels(CEILING_DBFS) / clip.peak) if clip.peak >= 1 else clip


def ducked(samples: Tensor, sample_rate: int) -> Tensor:
    """Turned down smoothly wherever any channel passes 1."""
    width = round(_DUCKING_SECONDS * sample_rate) | 1
    peaks = ndimage.maximum_filter1d(samples.abs().amax(0).clamp(min=1).double().numpy(), width)
    return (samples / torch.from_numpy(ndimage.uniform_filter1d(peaks, width))).float()
