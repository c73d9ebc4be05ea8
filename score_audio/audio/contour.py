"""How a sound's loudness runs in time, and where it jumps."""

import numpy as np
import scipy.signal
from numpy.typing import NDArray
from scipy import ndimage

from .clip import Clip

Curve = NDArray[np.float32]  # one value to a frame

FRAME_RATE = 200
SAMPLE_RATE = 24_000
HOP = SAMPLE_RATE // FRAME_RATE
EXPONENT = 0.6  # of amplitude, so that twice the value seems twice as loud
_SMOOTHING_SECONDS = 0.02
_RISE_SECONDS, _MEMORY_SECONDS = 0.03, 0.06  # a flutter quicker than that is one sound
_LEAST_RISE, _LEAST_APART_SECONDS = 0.15, 0.1


def frames(seconds: float) -> int:
    return round(seconds * FRAME_RATE)


def frame_powers(samples: NDArray[np.float32]) -> Curve:
    """Of mono samples at `SAMPLE_RATE`."""
    squares = np.square(samples - np.median(samples))
    return np.pad(squares, (0, -len(squares) % HOP)).reshape(-1, HOP).mean(1)


def contour(powers: Curve) -> Curve:
    """From 0 in silence to 1 at the loudest moment."""
    smooth = ndimage.uniform_filter1d(powers, frames(_SMOOTHING_SECONDS) | 1, mode="constant")
    return (smooth.clip(0) / max(smooth.max(), 1e-30)) ** (EXPONENT / 2)


def contour_of(clip: Clip) -> Curve:
    return contour(frame_powers(clip.downmixed().resampled(SAMPLE_RATE).samples[0].numpy()))


def rises(levels: Curve) -> Curve:
    """How far the contour climbs through each frame, past all that came just before."""
    span, memory = frames(_RISE_SECONDS), frames(_MEMORY_SECONDS)
    padded = np.pad(levels, (memory + span // 2, span // 2))
    before = np.lib.stride_tricks.sliding_window_view(padded, memory)[: len(levels)].max(1)
    return (padded[-len(levels) :] - before).clip(0)


def onsets(levels: Curve) -> NDArray[np.intp]:
    """The frames at which a sound starts. There is at least one."""
    climbs = np.pad(rises(levels), 1)
    least = min(_LEAST_RISE, climbs.max())
    return scipy.signal.find_peaks(climbs, least, distance=frames(_LEAST_APART_SECONDS))[0] - 1


def fitted(curve: Curve, length: int) -> Curve:
    """Cut, or padded with silence."""
    return np.pad(curve[:length], (0, max(0, length - len(curve))))
