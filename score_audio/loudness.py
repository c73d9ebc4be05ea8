"""Loudness, and the level at which a take is delivered."""

import math

import numpy as np
import pyloudnorm

from .audio import Clip

TARGET_LUFS = -23.0
CEILING_DBFS = -1.0
SILENCE_DBFS = -60.0
_GATE_SECONDS = 0.4


def from_decibels(decibels: float) -> float:
    return float(10 ** (decibels / 20))


def rejection(clip: Clip) -> str | None:
    """Why a clip has no level to speak of."""
    if not clip.samples.isfinite().all():
        return "not finite"
    if clip.peak < from_decibels(SILENCE_DBFS):
        return "silent"
    return None


def loudness(clip: Clip) -> float:
    """BS.1770 loudness in LUFS, or minus infinity where there is nothing to hear.

    It is measured at full scale and repeated to fill the meter's block, so quiet and short
    clips are not gated away.
    """
    if (peak := clip.peak) == 0:
        return -math.inf
    samples = (clip.samples / peak).T.double().numpy()
    samples = np.tile(samples, (math.floor(_GATE_SECONDS / clip.seconds) + 1, 1))
    if samples.shape[1] == 6:
        samples = np.delete(samples, 3, axis=1)  # the standard leaves out the LFE of 5.1
    elif samples.shape[1] > 6:
        samples = samples.mean(1)  # the meter knows no such layout
    meter = pyloudnorm.Meter(clip.sample_rate, filter_class="DeMan")  # the standard's, at any rate
    return float(meter.integrated_loudness(samples)) + 20 * math.log10(peak)


def matching_gain(clip: Clip, measured: Clip | None = None) -> float:
    """Brings the clip, or this mix of it, to the target, or lower if it would pass the ceiling."""
    to_target = from_decibels(TARGET_LUFS - loudness(measured or clip))
    return min(to_target, from_decibels(CEILING_DBFS) / clip.peak)


def as_output(clip: Clip, matched: bool) -> Clip:
    """A generated take at the target loudness or its own, turned down if that would clip."""
    if rejection(clip):
        return Clip(clip.samples.nan_to_num(0, 0, 0).clamp(-1, 1), clip.sample_rate)
    if matched:
        return clip.scaled(matching_gain(clip))
    return clip.scaled(from_decibels(CEILING_DBFS) / clip.peak) if clip.peak >= 1 else clip
