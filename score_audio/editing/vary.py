"""More like this one: takes that start from a recording under noise, part of the way down."""

import math
from dataclasses import dataclass, replace

import torch.nn.functional as F
from torch import Tensor

from ..audio.clip import Clip, Spliced
from ..audio.loudness import as_output, from_decibels, loudness, rejection
from ..diffusion.noise import State, StepNoise, add_noise
from ..diffusion.solvers import Meter
from ..diffusion.source import Finish, Marks, Source, Varier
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
        return replace(self.recording, loops=False)

    @property
    def marks(self) -> Marks:
        return Marks(0, 1)

    def spliced(self, take: Clip, matched: bool) -> Spliced:
        """A variation of the user's audio is written in that audio's format, channels and level."""
        source = self.recording
        if source.origin is None:
            return Spliced(self.deliver(take, matched))
        take = take.resampled(source.sample_rate)
        if len(take.samples) != len(source.samples):
            spread = Spread([source.samples - source.samples.mean(1, True)], source.sample_rate)
            take = Clip(spread.widened(take.downmixed(), spread.shares), take.sample_rate)
        samples = F.pad(take.samples, (0, source.samples.shape[1] - take.samples.shape[1]))
        take = Clip(samples, take.sample_rate, origin=source.origin)
        difference = loudness(source) - loudness(take)
        gain = from_decibels(difference) if math.isfinite(difference) else 1
        return Spliced(as_output(take.scaled(gain), matched=False))
