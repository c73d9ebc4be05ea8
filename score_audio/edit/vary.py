"""More like this one: takes that start from a recording under noise, part of the way down."""

import math
from collections.abc import Callable

import torch.nn.functional as F
from torch import Tensor

from ..audio import Clip, Spliced
from ..diffusion import Source, State, StepNoise, Varier, add_noise
from ..errors import ScoreError
from ..loudness import as_output, from_decibels, loudness, rejection
from .blend import Spread
from .patch import MODEL_PEAK


class Varied(Source):
    """Its steps are the last ones of the sound that it varies, counted from 0."""

    def __init__(self, source: Varier, recording: Clip, strength: float) -> None:
        if rejection(recording.mono()):
            raise ScoreError(
                "The source audio cancels out in mono, so it cannot be varied. Invert one channel."
            )
        self.recording = recording
        inner, self.latent = source.like(recording.scaled(MODEL_PEAK / recording.peak))
        level = math.cos(strength * math.pi / 2)
        steps = range(len(inner.signal) - 1)
        self.skipped = min(steps, key=lambda step: abs(inner.signal[step] - level))
        self.varies = self.skipped > 0
        self.inner, self.signal = inner, inner.signal[self.skipped :]
        self.prompt, self.shape, self.sample_rate = inner.prompt, inner.shape, inner.sample_rate
        self.recipe, self.calls_per_step = source.recipe, inner.calls_per_step
        self.advance_bytes, self.decode_bytes = inner.advance_bytes, inner.decode_bytes

    def advance(
        self, x: Tensor, steps: range, noise: StepNoise, after_step: Callable[[], None]
    ) -> State:
        if steps.start == 0 and self.varies:
            x = add_noise(self.latent, self.signal[0], x)
        later = range(steps.start + self.skipped, steps.stop + self.skipped)
        return self.inner.advance(x, later, noise, after_step)

    def decode(self, clean: Tensor) -> Tensor:
        return self.inner.decode(clean)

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
