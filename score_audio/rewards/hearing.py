"""What the judges hear of a clip: its sound, without what they would reward by accident."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from scipy import ndimage

from ..audio.clip import Clip
from ..audio.loudness import SILENCE_DBFS, TARGET_LUFS, from_decibels, loudness, rejection
from .flaws import Flaws, find_flaws

Samples = NDArray[np.float32]
Mask = NDArray[np.bool_]

_CLICK_SECONDS, _CLICK_RATIO = 0.002, 10  # the sharpest real ticks take longer to fall that far
_RING_SECONDS = 0.02  # of a click that was resampled or compressed
_POP_SECONDS, _POP_RATIO = 0.005, 4  # one instant that towers over all the rest
_SPIKE_SECONDS, _SPIKE_RATIO = 0.0005, 8
_NOTHING_DB = -66  # if the rest is that far under a pop, the pop is the sound
_SHORTEST_SECONDS = 2  # both judges mark down a one-shot that is given less room
_LONGEST_PAUSE = 1.0
_QUIET_DB = -50  # under the loudest sound
_STILL_SECONDS = 0.025  # longer than the flat top of any audible wave
_SOUND_SECONDS, _SOUND_SHARE = 0.04, 0.2  # so a pop in a silence does not end the silence
_HEADROOM = 2
_HIGHEST_RATE = 48_000  # that any judge hears


class Heard(NamedTuple):
    clip: Clip  # in mono
    flaws: Flaws = {}  # noqa: RUF012
    rejection: str | None = None  # Audiobox rates a near-empty clip above most real sounds


def hear(clip: Clip, matched: bool) -> Heard:
    """If matched, the result is the same whatever the level, polarity, offset and padding."""
    if fault := rejection(clip):
        return Heard(clip, rejection=fault)
    mono = clip.downmixed()
    if matched and mono.sample_rate > _HIGHEST_RATE:
        median = float(mono.samples[:, ::64].median())  # or an offset would ring at both ends
        mono = Clip(mono.samples - median, mono.sample_rate).resampled(_HIGHEST_RATE)
    samples, rate = _centred(mono), mono.sample_rate
    sizes = np.abs(samples)
    peak, level = float(sizes.max()), _lasting_level(sizes, rate)
    silence = from_decibels(SILENCE_DBFS) / len(clip.samples)  # the mix of one live channel
    if np.ptp(mono.samples.numpy()) < silence:
        return Heard(mono, rejection="silent")
    is_brief = level <= peak / _CLICK_RATIO
    if peak == 0 or (is_brief and _seconds_above(silence, mono) < _RING_SECONDS):
        return Heard(mono, rejection="only a click")
    if not matched:
        return Heard(mono)
    if has_spikes := (spikes := _spikes(samples, level, rate)).any():
        mono = Clip(mono.samples - torch.from_numpy(spikes), rate)
        samples = _centred(mono)
        sizes = np.abs(samples)
        peak, level = float(sizes.max()), _lasting_level(sizes, rate)
    at, reach = int(sizes.argmax()), round(_POP_SECONDS * rate)
    pop = slice(max(0, at - reach), at + reach)
    if has_pop := 0 < _POP_RATIO * float(np.delete(sizes, pop).max(initial=0)) < peak:
        samples = _centred(mono, ignored=pop)
        sizes = np.abs(samples)
        beside = _lasting_level(np.delete(sizes, pop), rate)
        level = beside if beside > peak * from_decibels(_NOTHING_DB) else level
    if level == 0:
        return Heard(mono, rejection="only a click")
    samples = samples[_without_silences(sizes > level * from_decibels(_QUIET_DB), rate)]
    samples = (samples * np.sign(samples[0])).clip(-_HEADROOM * level, _HEADROOM * level)
    sound = Clip(torch.from_numpy(samples)[None], rate)
    levelled = (sound.samples * from_decibels(TARGET_LUFS - loudness(sound))).clamp_(-1, 1)
    padded = F.pad(levelled, (0, max(0, _SHORTEST_SECONDS * rate - len(samples))))
    return Heard(Clip(padded, rate), find_flaws(clip, sound, has_pop or bool(has_spikes)))


def delayed(heard: Clip, seconds: float) -> Clip:
    """A few milliseconds are inaudible, but move the sound against the judges' frames."""
    shift = min(round(seconds * heard.sample_rate), heard.samples.shape[1] // 2)
    return Clip(F.pad(heard.samples, (shift, -shift)), heard.sample_rate) if shift else heard


def _lasting_level(sizes: Samples, rate: int) -> float:
    """The level that a sound keeps up, which a click cannot raise."""
    count = min(round(_CLICK_SECONDS * rate), len(sizes) // 8 + 1)
    return float(np.partition(sizes, -count)[-count])


def _spikes(samples: Samples, level: float, rate: int) -> Samples:
    """What to take off digital pops, however many. Unlike a real click, they leave no ring."""
    size = round(_SPIKE_SECONDS * rate)
    peaks = np.maximum.reduceat(np.abs(samples), np.arange(0, len(samples), size))
    around = ndimage.maximum_filter(peaks, footprint=abs(np.arange(-10, 11)) > 1, mode="constant")
    is_spike = (peaks > _SPIKE_RATIO * around) & (peaks > _HEADROOM * level)
    limits = ndimage.minimum_filter1d(np.where(is_spike, around, np.inf), 3)
    limits = np.repeat(limits.astype(np.float32), size)[: len(samples)]
    return samples - samples.clip(-limits, limits)


def _seconds_above(size: float, mono: Clip) -> float:
    return int(((mono.samples - mono.samples.median()).abs() > size).sum()) / mono.sample_rate


def _centred(mono: Clip, ignored: slice = slice(0)) -> Samples:
    """Without DC. Digital silence becomes 0 at any offset, and takes no part in the mean."""
    samples, width = mono.samples[0].numpy(), round(_STILL_SECONDS * mono.sample_rate)
    repeats = samples[1:] == samples[:-1]
    still = _widened(~_widened(~np.append(repeats, True), width), width)
    still[1:] |= still[:-1] & repeats
    counted = ~still
    counted[ignored] = False
    offset = samples.mean(where=counted, dtype=np.float64) if counted.any() else 0
    return np.where(still, np.float32(0), samples - np.float32(offset))


def _without_silences(audible: Mask, rate: int) -> Mask:
    """The samples to keep: from the first sound to the last, with long pauses shortened."""
    width = round(_SOUND_SECONDS * rate)
    share = ndimage.uniform_filter1d(audible, width, output=np.float32, mode="constant")
    lasting = audible & _widened(share > _SOUND_SHARE, width)
    sounding = lasting if lasting.any() else audible
    kept = _widened(sounding, round(_LONGEST_PAUSE * rate))
    kept[: sounding.argmax()] = kept[len(kept) - sounding[::-1].argmax() :] = False
    return kept


def _widened(mask: Mask, width: int) -> Mask:
    return ndimage.maximum_filter1d(mask, width | 1)
