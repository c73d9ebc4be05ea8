"""Every latent is written `x = a * clean + sqrt(1 - a²) * noise`, where `a` is its signal level."""

import hashlib
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

StepNoise = Callable[[int], Tensor]


class State(NamedTuple):
    """Latents part of the way through denoising, and the clean estimate that led there."""

    x: Tensor
    clean: Tensor


def keyed_noise(shape: Sequence[int], key: str) -> Tensor:
    """Unit Gaussian noise that depends on its key alone, on every device and in every batch."""
    seed = int.from_bytes(hashlib.sha256(key.encode()).digest()[:8], "little")
    return torch.randn(tuple(shape), generator=torch.Generator().manual_seed(seed))


def noise_level(signal: float) -> float:
    return math.sqrt(1 - signal**2)


def add_noise(clean: Tensor, signal: float, noise: Tensor) -> Tensor:
    return signal * clean + noise_level(signal) * noise


def mutate(state: State, signal: float, strength: float, noise: Tensor) -> Tensor:
    """Turn the noise part of a latent towards fresh noise, keeping its signal and its variance."""
    signal_part = signal * state.clean
    kept = math.sqrt(1 - strength**2) * (state.x - signal_part)
    return signal_part + kept + strength * noise_level(signal) * noise
