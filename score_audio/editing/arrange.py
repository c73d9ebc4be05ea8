"""Cut a free take's own sounds apart, and lay them out on a guide."""

from itertools import cycle, pairwise
from typing import NamedTuple

import numpy as np
import scipy.signal
import torch
import torch.nn.functional as F
from scipy import ndimage
from torch import Tensor

from ..audio import contour
from ..audio.clip import Clip
from ..audio.contour import EXPONENT, FRAME_RATE, Curve
from ..audio.fades import faded
from ..audio.guide import Guide
from ..audio.loudness import rejection

# On a contour.
_STRONG, _FAINT = 0.6, 0.12  # the sounds that are used, and those that are told from them
_GAP = 0.2  # a dip to within this of the background parts two sounds
_ATTACK, _BODY = 0.5, 0.3  # of the way from the background to a sound's peak
_STEADY = 0.4  # a take that never falls under this is its own background
# In seconds.
_SLOW = 0.04  # what is quicker is a sound's own texture
_LONGEST_LEAD, _BACKGROUND, _LEAST_APART = 0.3, 0.3, 0.25
_FADE_IN, _FADE_OUT, _JOIN = 0.004, 0.03, 0.01
_MOST_BOOST = 8


class _Sound(NamedTuple):
    """In frames."""

    start: int
    attack: int
    body_end: int
    stop: int
    peak: float


def arranged(take: Clip, guide: Guide) -> Clip:
    """As long as the take, and as loud at its loudest."""
    if rejection(take):
        return take
    levels = contour.contour_of(take)
    lay = _on_hits if guide.hits else _along_contour
    laid = Clip(lay(take, levels, _sounds(levels), guide), take.sample_rate)
    followed = held_to(laid, guide, 1 if guide.hits else _MOST_BOOST)
    return followed.scaled(take.peak / followed.peak) if followed.peak else take


def held_to(take: Clip, guide: Guide, most_gain: float = 1) -> Clip:
    """With its level turned towards the guide's curve."""
    if rejection(take):
        return take
    own, width = contour.contour_of(take), contour.frames(_SLOW) | 1
    slow = ndimage.uniform_filter1d(ndimage.maximum_filter1d(own, width), width)
    gains = ((guide.curve(len(own)) / slow.clip(1e-4)) ** (1 / EXPONENT)).clip(0, most_gain)
    times = np.arange(take.samples.shape[1]) * FRAME_RATE / take.sample_rate
    by_sample = np.interp(times, np.arange(len(gains)), gains).astype(np.float32)
    return Clip(take.samples * torch.from_numpy(by_sample), take.sample_rate)


def _sounds(levels: Curve) -> list[_Sound]:
    """The strong ones, and of those the whole ones if there are any."""
    slow = ndimage.uniform_filter1d(levels, contour.frames(_SLOW) | 1)
    slow /= slow.max()
    floor = float(np.percentile(slow, 20))
    peaks = scipy.signal.find_peaks(np.pad(slow, 1), prominence=_FAINT)[0] - 1
    dips = np.array([a + slow[a:b].argmin() for a, b in pairwise(peaks)], int)
    gaps = dips[(slow[dips] < floor + _GAP) & (floor < _STRONG)]
    found = []
    for start, stop in pairwise(sorted({0, len(slow), *gaps.tolist()})):
        if slow[start:stop].max() >= _STRONG:
            peak = float((own := levels[start:stop]).max())
            under = min(floor * (floor < _STRONG), _STRONG * peak)
            heights = (own - under) / (peak - under)
            attack, last = (heights >= _ATTACK).argmax(), np.flatnonzero(heights >= _BODY)[-1]
            found.append(_Sound(start, start + int(attack), start + int(last) + 1, stop, peak))
    return [s for s in found if s.attack > 0 and s.body_end < len(levels)] or found


def _cut(take: Clip, first: int, stop: int, peak: float = 1) -> Tensor:
    span = slice(*(frame * take.sample_rate // FRAME_RATE for frame in (first, stop)))
    return take.samples[:, span] / peak ** (1 / EXPONENT)


def _on_hits(take: Clip, levels: Curve, sounds: list[_Sound], guide: Guide) -> Tensor:
    """Over the take's own background, since a sound that stops dead is plainly cut."""
    rate, length = take.sample_rate, take.samples.shape[1]
    laid = _background(take, levels)
    starts = [round(hit * rate) for hit in guide.hits]
    for (start, stop), sound in zip(pairwise([*starts, length]), cycle(sounds), strict=False):
        room = start * FRAME_RATE // rate
        lead = min(sound.attack - sound.start, contour.frames(_LONGEST_LEAD), room)
        first = start - lead * rate // FRAME_RATE
        piece = _cut(take, sound.attack - lead, sound.stop, sound.peak)[:, : max(0, stop - first)]
        rise = max(_FADE_IN, lead / FRAME_RATE / 2)
        tail = piece.shape[1] / rate - (sound.body_end - sound.attack + lead) / FRAME_RATE
        share = faded(Clip(torch.ones_like(piece), rate), rise, max(_FADE_OUT, tail / 2)).samples
        laid[:, first : first + piece.shape[1]].lerp_(piece, share)
    return laid


def _background(take: Clip, levels: Curve) -> Tensor:
    half = contour.frames(_BACKGROUND / 2)
    loudest = ndimage.maximum_filter1d(levels, 2 * half, mode="constant", cval=1)
    if loudest[quietest := int(loudest.argmin())] > _STEADY:
        is_steady = np.median(levels) > _STEADY
        return take.samples.clone() if is_steady else torch.zeros_like(take.samples)
    quiet = _cut(take, quietest - half, quietest + half)
    return _joined([quiet, quiet.flip(1)], take.samples.shape[1], take.sample_rate)


def _along_contour(take: Clip, levels: Curve, sounds: list[_Sound], guide: Guide) -> Tensor:
    """Each of the guide's sounds starts with the next of the take's, and is filled with more."""
    rate, length = take.sample_rate, take.samples.shape[1]
    bodies = [_body(take, sound) for sound in sounds]
    if len(bodies) == 1 and bodies[0].shape[1] > length / 2:  # a steady sound just runs on
        return _joined(bodies, length, rate)
    starts = [frame * rate // FRAME_RATE for frame in contour.onsets(guide.curve(len(levels)))]
    laid = []
    for nth, (start, stop) in enumerate(pairwise(sorted({0, *starts, length}))):
        turn = nth % len(bodies)
        filled = _joined(bodies[turn:] + bodies[:turn], stop - start, rate)
        laid.append(faded(Clip(filled, rate), 0, _FADE_IN).samples)
    return torch.cat(laid, 1)


def _body(take: Clip, sound: _Sound) -> Tensor:
    """A brief one keeps its tail and some room, or its repeats would be a buzz."""
    least = contour.frames(_LEAST_APART)
    stop = min(sound.stop, max(sound.body_end, sound.attack + least))
    body = _cut(take, max(0, sound.attack - 1), stop, sound.peak)
    return F.pad(body, (0, max(0, round(_LEAST_APART * take.sample_rate) - body.shape[1])))


def _joined(pieces: list[Tensor], length: int, rate: int) -> Tensor:
    """One after another with no gap, round and round."""
    total, at, in_turn = torch.zeros(len(pieces[0]), length), 0, cycle(pieces)
    while at < length:
        piece = next(in_turn)
        overlap = min(round(_JOIN * rate), piece.shape[1] // 3)
        piece = faded(Clip(piece, rate), overlap / rate, overlap / rate).samples
        total[:, at : at + piece.shape[1]] += piece[:, : length - at]
        at += piece.shape[1] - overlap
    return total
