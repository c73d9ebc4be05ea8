"""Loudness, and the level at which a take is delivered."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyloudnorm
import torch
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor

from .clip import Clip

Samples = NDArray[np.floating]

TARGET_LUFS = -23.0
CEILING_DBFS = -1.0
SILENCE_DBFS = -60.0
_DUCKING_SECONDS = 0.03
MOMENT_SECONDS = 0.4
_GATE_LUFS, _OFFSET_DB = -70, -0.691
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


def loudness(clip: Clip, whole_blocks: bool = False) -> float:
    """BS.1770 loudness in LUFS, or minus infinity where there is nothing to hear.

    It is measured at full scale and repeated to fill the meter's block, so quiet and short
    clips are not gated away. A last block that is nearly whole counts, unless `whole_blocks`
    asks for what a meter shows.
    """
    if (peak := clip.peak) == 0:
        return -math.inf
    repeats = math.floor(MOMENT_SECONDS / clip.seconds) + 1
    blocks = _block_powers(clip, lambda channel: np.tile(channel / peak, repeats), 4, whole_blocks)
    if not len(loud := blocks[blocks > from_decibels(_GATE_LUFS) ** 2]):
        return -math.inf
    return 10 * math.log10(loud[loud > loud.mean() / 10].mean()) + 20 * math.log10(peak)


def momentary_loudness(clip: Clip) -> float:
    """That of its loudest 400 ms, with silence around it."""
    room = round(MOMENT_SECONDS * clip.sample_rate)
    power = _block_powers(clip, lambda channel: np.pad(channel, (0, room)), 40).max()
    return 10 * math.log10(power) if power > 0 else -math.inf


def _block_powers(
    clip: Clip, prepared: Callable[[Samples], Samples], overlaps: int, whole_blocks: bool = True
) -> Samples:
    rate, blocks = clip.sample_rate, np.zeros(1)
    for channel, speaker in zip(clip.samples, clip.speakers, strict=True):
        samples = prepared(channel.numpy()).astype(np.float64)
        for shape in _K_WEIGHTING:
            samples = pyloudnorm.IIRfilter(*shape[:3], rate, shape[3]).apply_filter(samples)
        later = (len(samples) / rate - MOMENT_SECONDS) / (MOMENT_SECONDS / overlaps)
        hops = np.arange((int(later + 1e-6) if whole_blocks else round(later)) + 1) / overlaps
        starts, stops = (
            np.minimum((MOMENT_SECONDS * ends * rate).astype(int), len(samples))
            for ends in (hops, hops + 1)
        )
        energy = np.append(0, np.square(samples, out=samples).cumsum(out=samples))
        blocks = blocks + _WEIGHTS.get(speaker, 1) * (energy[stops] - energy[starts])
    return blocks * (from_decibels(_OFFSET_DB) ** 2 / (MOMENT_SECONDS * rate))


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
