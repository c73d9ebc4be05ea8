"""When a sound should happen: on given hits, or as the loudness of a recording runs."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

from ..errors import ScoreError
from ..runtime.keys import digest
from . import contour
from .clip import Clip, check_size
from .contour import FRAME_RATE, Curve
from .loudness import SILENCE_DBFS, from_decibels, rejection
from .reading import read_audio

ROOM_AFTER_HIT = 0.05  # seconds
_RING_SHARE, _LONGEST_RING = 0.85, 2.0  # of the time to the next hit, and in seconds
_HELD_SHARE = 0.3
REST = from_decibels(-20) ** contour.EXPONENT  # on a contour: the most that is left between hits
_HIGHEST_FLOOR = 0.25  # 20 dB under the loudest; anything more is part of the sound
_OVER_FLOOR = 1.3, 2  # from all noise to all sound
_SOUNDING = 0.1
_DRAWN_POINTS = 200


@dataclass(frozen=True, eq=False)
class Guide:
    hits: tuple[float, ...] = ()  # in seconds, rising
    recording: Clip | None = None  # in place of hits

    @cached_property
    def _recorded(self) -> Curve:
        assert self.recording
        return contour.contour_of(self.recording)

    @cached_property
    def _floor(self) -> float:
        return float(np.percentile(self._recorded[self._recorded > 0], 10))

    def over_noise(self, levels: Curve) -> Curve:
        """A contour, with what is as faint as the noise of the recording's room taken out."""
        if self._floor >= _HIGHEST_FLOOR:
            return levels
        return levels * np.interp(levels / self._floor, _OVER_FLOOR, (0, 1)).astype(np.float32)

    @cached_property
    def levels(self) -> Curve:
        return self.over_noise(self._recorded)

    @cached_property
    def end(self) -> float:
        """The seconds that a take needs to hold it all."""
        if self.hits:
            return self.hits[-1] + ROOM_AFTER_HIT
        return int(np.flatnonzero(self.levels > _SOUNDING)[-1]) / FRAME_RATE

    @cached_property
    def version(self) -> str:
        return digest([self.hits, self.recording and self.recording.digest()])

    def curve(self, frames: int) -> Curve:
        """The recording's contour, or the most that a take may reach around the hits."""
        if not self.hits:
            return contour.fitted(self.levels, frames)
        times, ceiling = np.arange(frames) / FRAME_RATE, np.full(frames, REST, np.float32)
        for hit, following in pairwise([*self.hits, max(frames / FRAME_RATE, self.end)]):
            ring = min(_RING_SHARE * (following - hit), _LONGEST_RING)
            span = slice(max(0, contour.frames(hit) - 1), contour.frames(hit + ring))
            fallen = (((times[span] - hit) / ring - _HELD_SHARE) / (1 - _HELD_SHARE)).clip(0)
            ceiling[span] = REST**fallen
        return ceiling

    def drawing(self) -> dict[str, Any]:
        """For the panel: the hits, or a coarse contour from 0 to 99 that runs to `end`."""
        if self.hits:
            return {"hits": list(self.hits), "levels": [], "end": self.hits[-1]}
        levels = self.levels[: contour.frames(self.end) + 1]
        step = max(1, len(levels) // _DRAWN_POINTS)
        coarse = (99 * ndimage.maximum_filter1d(levels, step)[::step]).round().astype(int)
        return {"hits": [], "levels": coarse.tolist(), "end": self.end}


def recorded_guide(recording: Clip, name: object = "The guide") -> Guide:
    check_size(name, len(recording.samples), recording.samples.shape[1], recording.sample_rate)
    centred = Clip(recording.samples - recording.samples.mean(1, True), recording.sample_rate)
    if why := rejection(centred):
        raise ScoreError(
            f"{name} is {why}, so it has no loudness to follow. Give a recording that reaches "
            f"{SILENCE_DBFS:g} dBFS."
        )
    return Guide(recording=recording)


def read_guide(hits: tuple[float, ...], path: Path | None) -> Guide | None:
    if path:
        return recorded_guide(read_audio(path), f"The guide {path}")
    return Guide(hits) if hits else None
