"""How loud a recording is next to a hole, whatever else happens nearby."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor

SILENCE = 1e-10  # in power: -100 dBFS
FRAME_SECONDS = 0.05
_NEAREST = 3  # frames, which say what is next to the hole
_SAME_DB = 3
_STEEPEST_DB = 15  # that a repair glides; more is a sound that starts or stops
_RECURRING = 4  # a click counts as far as this many frames are as loud

Powers = NDArray[np.float64]  # (channels, frames), outwards from the hole


@dataclass(frozen=True)
class Surroundings:
    stretches: list[Tensor]  # the audio that a patch should sound like, without its offset
    ends: Tensor  # (channels, 2): the power to have at the start of the hole and at its end
    bed: Tensor | None = None  # (channels,): the usual power between peaks
    swing: tuple[float, float] | None = None  # of its frames' power, over their mean


class _Side(NamedTuple):
    stretch: Tensor
    power: Powers
    frames: int  # that the stretch covers
    level: Powers  # (channels, 1)


def frame_powers(samples: Tensor, sample_rate: int) -> Tensor:
    size = min(round(FRAME_SECONDS * sample_rate), samples.shape[1])
    return samples.unfold(1, size, size).double().square().mean(2)


def beside(
    sides: list[Tensor], sample_rate: int, reach: float, glides: bool = False, grows: bool = False
) -> Surroundings | None:
    """None if all is silent. Each side runs outwards from the hole, and `reach` seconds count.

    A patch that `glides` keeps both sides however they differ. If it `grows` out of the recording,
    sounds that recur belong to it.
    """
    size, found = round(FRAME_SECONDS * sample_rate), []
    powers = [frame_powers(side, sample_rate).numpy() for side in sides]
    changes = list(map(_changed, powers))
    # Another sound's frames must not vouch for a click.
    calm = [
        power if grows else power[:, ~changed]
        for power, changed in zip(powers, changes, strict=True)
    ]
    loudest = np.sort(np.concatenate(calm, 1))[:, -_RECURRING:][:, :1]
    for samples, power, changed in zip(sides, powers, changes, strict=True):
        count = min(max(_NEAREST, round(reach / FRAME_SECONDS)), len(changed))
        is_silent = np.median(power[:, :_NEAREST], 1).max() < SILENCE
        if grows and (ndimage.label(changed)[1] > 1 or is_silent):
            count = len(changed)
        elif changed[:count].any():
            count = max(_NEAREST, int(changed.argmax()) - 1)
        level = np.minimum(power[:, :count], 2 * loudest).mean(1, keepdims=True)
        if level.max() >= SILENCE:
            found.append(_Side(samples[:, : count * size], power, count, level))
    if not found:
        return None
    if len(found) == 2 and not glides:
        found = _background(*found)
    ends = np.concatenate([found[0].level, found[-1].level], 1)
    bed = np.mean([np.median(side.power[:, : side.frames], 1) for side in found], 0)
    shares = np.concatenate([s.power[:, : s.frames].sum(0) / s.level.sum() for s in found])
    stretches, swing = [side.stretch for side in found], (shares.min(), shares.max())
    return Surroundings(stretches, torch.from_numpy(ends), torch.from_numpy(bed), swing)


def _changed(power: Powers) -> NDArray[np.bool_]:
    """The frames where another sound or a gap has set in. A click is too brief for that."""
    decibels = _decibels(power)
    jitter = np.median(abs(np.diff(decibels, prepend=decibels[:, :1])), 1, keepdims=True)
    lasting = ndimage.median_filter(decibels, (1, _NEAREST))
    moved = abs(lasting - np.median(decibels[:, :_NEAREST], 1, keepdims=True))
    is_changed = (moved > np.maximum(_SAME_DB, 4 * jitter)).any(0)
    return is_changed & (np.arange(len(is_changed)) >= _NEAREST)


def _background(first: _Side, last: _Side) -> list[_Side]:
    """Both sides, unless one of them is only a passing sound or a passing gap."""
    rise = (_decibels(last.level) - _decibels(first.level))[:, 0]
    row = abs(rise).argmax()
    quiet, loud = (first, last) if rise[row] > 0 else (last, first)
    low, high = (_decibels(side.level[row]) for side in (quiet, loud))
    if high - low < _SAME_DB:
        return [first, last]
    if (_decibels(loud.power[row]) < min(low + _SAME_DB, (low + high) / 2)).sum() >= _NEAREST:
        return [quiet]
    recovered = abs(_decibels(quiet.power[row]) - high) < _SAME_DB
    if len(recovered) < _NEAREST or recovered.mean() > 0.6:
        return [loud]
    return [first, last] if high - low < _STEEPEST_DB else [quiet]


def _decibels(power: Powers) -> Powers:
    return 10 * np.log10(power + SILENCE)
