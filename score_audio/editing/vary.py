"""More like this one: takes that start from a recording under noise, part of the way down."""

import math
from dataclasses import dataclass, replace

import torch.nn.functional as F
from torch import Tensor

from ..audio.clip import Clip, Spliced
from ..audio.fades import faded
from ..audio.loudness import as_output, from_decibels, loudness, rejection
from ..diffusion.noise import State, StepNoise, add_noise
from ..diffusion.solvers import Meter
from ..diffusion.source import EDGE_SECONDS, Finish, Marks, Source, Varier
from ..errors import ScoreError
from .blend import Spread
from .patch import MODEL_PEAK


def varied(generator: Varier, recording: Clip, strength: float) -> Source:
    """Its steps are the last ones of the sound that it varies, counted from 0."""
    if rejection(recording.mono()):
        raise ScoreError(
            "The source audio cancels out in mono, so it cannot be varied. Invert one channel."
        )
    inner, latent = generator.like(recording.scaled(MODEL_PEAK / recording.peak))
    level = math.cos(strength * math.pi / 2)
    skipped = min(range(len(inner.signal) - 1), key=lambda step: abs(inner.signal[step] - level))

    def advance(
        x: Tensor, steps: range, noise: StepNoise, meter: Meter, before: Tensor | None = None
    ) -> State:
        if steps.start == 0 and skipped:
            x = add_noise(latent, inner.signal[skipped], x)
        later = range(steps.start + skipped, steps.stop + skipped)
        return inner.advance(x, later, noise, meter, before)

    signal, costs = inner.signal[skipped:], inner.step_costs[skipped:]
    return replace(inner, signal=signal, step_costs=costs, advance=advance, varies=skipped > 0)


@dataclass(frozen=True)
class VaryFinish(Finish):
    recording: Clip

    def original(self) -> Clip:
        return self.recording

    def preview(self, take: Clip) -> Clip:
        if self.recording.loops:
            return replace(take, loops=True).resampled(self.recording.sample_rate)
        return super().preview(take)

    def deliver(self, take: Clip, matched: bool) -> Clip:
        if self.recording.loops:
            return as_output(replace(take, loops=True), matched)
        return super().deliver(take, matched)

    @property
    def marks(self) -> Marks:
        return Marks(0, 1, loop_rate=self.recording.sample_rate if self.recording.loops else None)

    def spliced(self, take: Clip, matched: bool) -> Spliced:
        """A variation of the user's audio is written in that audio's format, channels and level."""
        source = self.recording
        if source.origin is None:
            return Spliced(self.deliver(take, matched))
        take, frames = replace(take, loops=source.loops), source.samples.shape[1]
        samples = take.resampled(source.sample_rate, frames).samples
        if len(samples) != len(source.samples):
            spread = Spread([source.samples - source.samples.mean(1, True)], source.sample_rate)
            margin = min(frames, source.sample_rate // 4) * source.loops  # for its filters
            around = Clip(F.pad(samples, (margin, margin), "circular"), source.sample_rate)
            samples = spread.widened(around.downmixed(), spread.shares)[:, margin : margin + frames]
        take = Clip(samples, source.sample_rate, source.loops, origin=source.origin)
        take = take if source.loops else faded(take, *EDGE_SECONDS)
        difference = loudness(source) - loudness(take)
        gain = from_decibels(difference) if math.isfinite(difference) else 1
        return Spliced(as_output(take.scaled(gain), matched=False))
