"""One-shots: the strongest whole sound of a take, from its onset to the end of its tail."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch.nn.functional as F
from numpy.typing import NDArray
from scipy import ndimage

from ..audio.clip import Clip
from ..audio.fades import faded
from ..audio.loudness import MOMENT_SECONDS, as_output, rejection
from ..diffusion.source import Finish

Levels = NDArray[np.float64]  # in dB under the loudest moment, at each sample

# In seconds.
_SMOOTHING, _TAIL_SMOOTHING = 0.005, 0.02
_BEFORE_ONSET = 0.002  # the smoothing's reach adds as much again
_FLUTTER, _ECHO, _LONGEST_PAUSE = 0.06, 0.15, 0.5  # gaps: in a sound, before its echo, in a run
_FADE_OUT = (0.005, 0.05)
# In dB.
_STRONG = -12  # a one-shot starts and ends with a sound this near the loudest
_SOUNDING, _DIED = -30, -50
_HIGHEST_FLOOR = -20  # over a louder background, no sound stands alone
_OVER_FLOOR, _IN_FLOOR = 10, 3


class Span(NamedTuple):
    start: int
    stop: int


def trimmed(take: Clip, most_seconds: float) -> Clip:
    """It is cut off unless a strong sound starts and dies away in the take, and in that time."""
    if rejection(take):
        return take
    rate, frames = take.sample_rate, take.samples.shape[1]
    centred = take.samples - take.samples.median(1, keepdim=True).values
    squares = centred.double().square().mean(0).numpy()
    levels, slow = (
        10 * np.log10(ndimage.uniform_filter1d(squares, round(seconds * rate)).clip(1e-20))
        for seconds in (_SMOOTHING, _TAIL_SMOOTHING)
    )
    levels, slow = levels - levels.max(), slow - levels.max()
    quiet = slow[slow < _HIGHEST_FLOOR]
    floor = np.percentile(quiet, 40) if len(quiet) else _HIGHEST_FLOOR
    is_sounding = levels > np.clip(floor + _OVER_FLOOR, _SOUNDING, _HIGHEST_FLOOR)
    sounds = _spans(is_sounding, rate)

    lead, most = round(_BEFORE_ONSET * rate), int(most_seconds * rate + 1e-6)
    energy = np.append(0, squares.cumsum())
    whole = _whole_runs(sounds, levels, most - lead - round(_FADE_OUT[0] * rate), rate)
    best = max(whole, key=lambda run: energy[run.stop] - energy[run.start], default=None)
    body = best or next(sound for sound in sounds if sound.stop > levels.argmax())

    # From the rise into its first strong moment, not from a stir before that.
    strong = body.start + int((levels[body.start :] >= _STRONG).argmax())
    onset = int(np.flatnonzero(~is_sounding[:strong]).max(initial=0))
    start = max(0, onset - lead, 0 if best else strong - most // 2)
    has_died = np.append(slow[body.stop :] < max(_DIED, floor + _IN_FLOOR), True)
    end = body.stop + int(has_died.argmax()) + round(2 * _FADE_OUT[0] * rate)
    following = next((sound.start for sound in sounds if sound.start > body.stop), frames)
    stop = min(end, following, start + most)
    fall = (stop - body.stop) / rate if best else (stop - start) / rate / 4
    clip = Clip(centred[:, start:stop], rate, is_cut_off=best is None)
    return faded(clip, _BEFORE_ONSET, float(np.clip(fall, *_FADE_OUT)))


def _spans(is_on: NDArray[np.bool_], rate: int) -> list[Span]:
    edges = np.flatnonzero(np.diff(is_on, prepend=False, append=False))
    starts, stops = edges[::2], edges[1::2]
    is_pause = starts[1:] - stops[:-1] > _FLUTTER * rate
    kept = starts[np.append(True, is_pause)], stops[np.append(is_pause, True)]
    return [Span(int(start), int(stop)) for start, stop in zip(*kept, strict=True)]


def _whole_runs(sounds: list[Span], levels: Levels, most: int, rate: int) -> Iterator[Span]:
    """Every run of sounds that fits, with no long pause and with quiet on both sides."""
    earliest, latest = _BEFORE_ONSET * rate, len(levels) - 2 * _SMOOTHING * rate
    inner = [sound for sound in sounds if sound.start >= earliest and sound.stop <= latest]
    is_strong = [levels[slice(*sound)].max() >= _STRONG for sound in inner]
    for first in np.flatnonzero(is_strong):
        start = stop = inner[first].start
        for sound, strong in zip(inner[first:], is_strong[first:], strict=True):
            if sound.stop - start > most or sound.start - stop > _LONGEST_PAUSE * rate:
                break
            if strong or sound.start - stop < _ECHO * rate:
                stop = sound.stop
                yield Span(start, stop)


@dataclass(frozen=True)
class OneShotFinish(Finish):
    most_seconds: float

    def judged(self, take: Clip) -> Clip:
        return trimmed(take, self.most_seconds)

    def deliver(self, take: Clip, matched: bool) -> Clip:
        shot = self.judged(take)
        levelled = as_output(_with_room(shot), matched).samples
        return replace(shot, samples=levelled[:, : shot.samples.shape[1]])

    def preview(self, take: Clip) -> Clip:
        return _with_room(self.judged(take))


def _with_room(shot: Clip) -> Clip:
    """A brief sound seems quieter than its level, and so does it to a meter that has its 400 ms."""
    missing = max(0, round(MOMENT_SECONDS * shot.sample_rate) + 1 - shot.samples.shape[1])
    return replace(shot, samples=F.pad(shot.samples, (0, missing)))
