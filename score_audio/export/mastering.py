"""A take at its delivery rate, loudness and bit depth."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from itertools import product
from typing import Any, Literal, NamedTuple

import numpy as np
import scipy.signal
import torch
from numpy.typing import NDArray
from scipy.optimize import brentq
from torch import Tensor

from ..audio.clip import Clip, Spliced
from ..audio.loudness import (
    CEILING_DBFS,
    MOMENT_SECONDS,
    from_decibels,
    loudness,
    momentary_loudness,
)
from ..settings import AUTO, Delivery
from .limiter import limited

_OVERSAMPLING = 8
_BLOCK, _OVERLAP = 2**18, 64
_MOST_LIMITING_DB = 18
_NEAR_ENOUGH_LU = 0.5
_METER_MARGIN_DB = 0.05  # true-peak meters differ by about this much


class Mastered(NamedTuple):
    audio: Spliced
    reached: dict[str, float] | None = None  # None where the user's own level is kept


def true_peaks(clip: Clip) -> NDArray[np.float32]:
    """At each sample, the highest level that any channel reaches within half a sample."""
    peaks = np.zeros(clip.samples.shape[1], np.float32)
    padded = np.pad(clip.samples.numpy(), ((0, 0), (_OVERLAP, _OVERLAP)), _edges(clip))
    for channel, start in product(padded, range(0, len(peaks), _BLOCK)):
        block, part = channel[start : start + _BLOCK + 2 * _OVERLAP], peaks[start : start + _BLOCK]
        fine = np.abs(scipy.signal.resample_poly(block, _OVERSAMPLING, 1))
        np.maximum(part, np.abs(block[_OVERLAP:-_OVERLAP]), out=part)
        for phase in range(-_OVERSAMPLING // 2, _OVERSAMPLING // 2):
            np.maximum(
                part, fine[_OVERLAP * _OVERSAMPLING + phase :: _OVERSAMPLING][: len(part)], out=part
            )
    return peaks


def _edges(clip: Clip) -> Literal["wrap", "constant"]:
    return "wrap" if clip.loops else "constant"


def _level(clip: Clip, delivery: Delivery) -> float:
    """By the meter of the target. A clip shorter than one moment has no other loudness."""
    is_momentary = delivery.momentary or clip.seconds < MOMENT_SECONDS
    return momentary_loudness(clip) if is_momentary else loudness(clip, whole_blocks=True)


def _ceiling(delivery: Delivery) -> float:
    return (CEILING_DBFS if delivery.peak is None else delivery.peak) - _METER_MARGIN_DB


def _resampled(audio: Spliced, delivery: Delivery) -> Clip:
    clip = audio.whole()
    rate = delivery.sample_rate if isinstance(delivery.sample_rate, int) else clip.sample_rate
    resampled = replace(clip, loops=clip.repeats).resampled(rate)
    return replace(resampled, loops=clip.loops, keeps_level=False)


def master(audio: Spliced, delivery: Delivery) -> Mastered:
    """Resample, then apply one gain: to the target if any, and under the ceiling.

    The user's own samples stay as they are if neither is asked for, unless the format would clip.
    """
    is_kept = audio.clip.keeps_level and not delivery.has_target
    is_kept &= delivery.sample_rate in (None, AUTO, audio.clip.sample_rate)
    if is_kept and (delivery.depth.endswith("f") or audio.peak <= 1):
        return Mastered(audio)
    clip = _resampled(audio, delivery)
    if clip.peak == 0:
        return Mastered(Spliced(clip))
    clip, peak = _levelled(clip, delivery)
    reached = measured(clip, peak)
    return Mastered(Spliced(clip), reached if all(map(math.isfinite, reached.values())) else None)


def measured(clip: Clip, peak: float | None = None) -> dict[str, float]:
    """`peak` saves measuring that again."""
    levels = {"lufs": _level(clip, Delivery()), "momentary": momentary_loudness(clip)}
    levels["peak"] = _decibels(true_peaks(clip)) if peak is None else peak
    return {name: round(level, 2) for name, level in levels.items()}


def _levelled(clip: Clip, delivery: Delivery) -> tuple[Clip, float]:
    """With its true peak in dBTP."""
    peaks, ceiling = true_peaks(clip), _ceiling(delivery)
    room = ceiling - _decibels(peaks)
    gain = 0 if delivery.peak is None else room
    target = delivery.lufs if delivery.set_level is None else delivery.set_level
    if target is not None and math.isfinite(level := _level(clip, delivery)):
        gain = target - level
    if target is None or gain <= room or not delivery.limit:
        return clip.scaled(from_decibels(min(gain, room))), ceiling - max(0, room - gain)

    def driven(over: float) -> Clip:
        louder = limited(
            clip.scaled(from_decibels(room + over)), peaks / peaks.max() * from_decibels(over)
        )
        return louder.scaled(from_decibels(ceiling - _decibels(true_peaks(louder))))

    @cache
    def excess(over: float) -> float:
        return _level(driven(over), delivery) - target

    is_within = excess(_MOST_LIMITING_DB) > 0 > excess(0)
    most = _MOST_LIMITING_DB if excess(0) < 0 else 0
    return driven(brentq(excess, 0, most, xtol=0.05) if is_within else most), ceiling


def _decibels(peaks: NDArray[np.float32]) -> float:
    return 20 * math.log10(peaks.max()) if peaks.any() else -math.inf


def reachable(audio: Spliced, delivery: Delivery) -> float:
    """The level that it would have on its own."""
    return _level(master(audio, delivery).audio.whole(), delivery)


def shortfall(record: Mapping[str, Any]) -> str | None:
    """Why a file is under its loudness target, from its take record."""
    delivery, reached = Delivery(**record["delivery"]), record.get("reached")
    if delivery.lufs is None or not reached:
        return None
    level = reached["momentary" if delivery.momentary else "lufs"]
    if level > delivery.lufs - _NEAR_ENOUGH_LU:
        return None
    why = "its peaks are at the ceiling"
    if reached["peak"] < _ceiling(delivery) - 0.1:
        why = "it is level with its set, whose peaks are at the ceiling"
    more = (
        f", even limited by {_MOST_LIMITING_DB} dB"
        if delivery.limit
        else ". The limiter would help"
    )
    return f"Reached {level:.1f} LUFS, not {delivery.lufs:g}: {why}{more}."


def dithered(blocks: Iterable[Tensor], bits: int) -> Iterator[Tensor]:
    """On the steps of that depth, with triangular dither wherever a sample has to be rounded."""
    generator, steps = torch.Generator().manual_seed(0), 2 ** (bits - 1)
    for block in blocks:
        draws, scaled = torch.rand(2, *block.shape, generator=generator), block * steps
        dither = (draws[0] - draws[1]) * (scaled != scaled.round())
        yield (scaled + dither).round().clamp(-steps, steps - 1) / steps
