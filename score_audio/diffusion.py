"""What a search needs from a generator, and the arithmetic that all generators share.

Every latent is written `x = a * clean + sqrt(1 - a²) * noise`, where `a` is its signal level.
"""

import hashlib
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

import torch
from torch import Tensor

from .audio import Clip, Spliced
from .loudness import as_output

StepNoise = Callable[[int], Tensor]


class State(NamedTuple):
    """Latents part of the way through denoising, and the clean estimate that led there."""

    x: Tensor
    clean: Tensor


class Source(Protocol):
    """A generator with its prompt and settings bound. Tensors go in and out on the CPU."""

    prompt: str
    recipe: dict[str, Any]  # the model and settings, as JSON
    shape: tuple[int, ...]  # of one latent
    sample_rate: int
    signal: Sequence[float]  # before each step, and after the last
    calls_per_step: int
    advance_bytes: int  # working memory per take
    decode_bytes: int
    varies: bool = False  # its takes must stay at a set distance from a recording

    def advance(
        self, x: Tensor, steps: range, noise: StepNoise, after_step: Callable[[], None]
    ) -> State:
        """Run `steps` on a batch of latents, taking each step's noise from `noise`."""

    def decode(self, clean: Tensor) -> Tensor:
        """A batch of finished latents as the audio to judge: (takes, channels, samples)."""

    def deliver(self, take: Clip, matched: bool) -> Clip:
        """A decoded take as the user gets it."""
        return as_output(take, matched)

    def spliced(self, take: Clip, matched: bool) -> Spliced:
        """A decoded take as it is exported."""
        return Spliced(self.deliver(take, matched))

    def preview(self, take: Clip) -> Clip:
        """What to play of a decoded take, at any level."""
        return take


@runtime_checkable
class Varier(Source, Protocol):
    def like(self, clip: Clip) -> tuple[Source, Tensor]:
        """This source at the clip's length, and the clip as one of its latents."""


@runtime_checkable
class Inpainter(Source, Protocol):
    seconds: float  # the most that it hears at once

    def for_inpainting(self) -> "Inpainter":
        """With the settings that were left to the model changed to those that it edits with."""

    def around(self, clip: Clip, start: float, stop: float) -> Source:
        """A source of the clip's length that generates only between these seconds."""


def keyed_noise(shape: Sequence[int], key: str) -> Tensor:
    """Unit Gaussian noise that depends on its key alone, on every device and in every batch."""
    seed = int.from_bytes(hashlib.sha256(key.encode()).digest()[:8], "little")
    return torch.randn(tuple(shape), generator=torch.Generator().manual_seed(seed))


def noise_level(signal: float) -> float:
    return math.sqrt(1 - signal**2)


def ddim_step(
    x: Tensor, velocity: Tensor, signal: float, next_signal: float, eta: float, noise: Tensor
) -> State:
    """Move x from one signal level to the next; `eta` scales the fresh noise."""
    clean = signal * x - noise_level(signal) * velocity
    old_noise = signal * velocity + noise_level(signal) * x
    next_variance = 1 - next_signal**2
    fresh = eta**2 * next_variance / (1 - signal**2) * (1 - signal**2 / next_signal**2)
    kept = max(0.0, next_variance - fresh)  # rounding can take it below 0
    return State(
        next_signal * clean + math.sqrt(kept) * old_noise + math.sqrt(fresh) * noise, clean
    )


def add_noise(clean: Tensor, signal: float, noise: Tensor) -> Tensor:
    return signal * clean + noise_level(signal) * noise


def mutate(state: State, signal: float, strength: float, noise: Tensor) -> Tensor:
    """Turn the noise part of a latent towards fresh noise, keeping its signal and its variance."""
    signal_part = signal * state.clean
    kept = math.sqrt(1 - strength**2) * (state.x - signal_part)
    return signal_part + kept + strength * noise_level(signal) * noise
