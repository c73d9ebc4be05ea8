"""EzAudio's noise schedule."""

from functools import cache

import torch
from torch import Tensor

TRAINING_STEPS = 1000


@cache
def training_signal() -> Tensor:
    """The signal level at each training timestep; the last is pure noise."""
    betas = torch.linspace(0.00085**0.5, 0.012**0.5, TRAINING_STEPS).square()
    signal = (1 - betas).cumprod(0).sqrt()
    return (signal - signal[-1]) * (signal[0] / (signal[0] - signal[-1]))


def timesteps(steps: int) -> list[int]:
    """Trailing spacing."""
    return [round(TRAINING_STEPS * left / steps) - 1 for left in range(steps, 0, -1)]


def signal_levels(steps: int) -> list[float]:
    """The signal level before each step, and 1 after the last."""
    return [*training_signal()[timesteps(steps)].tolist(), 1.0]
