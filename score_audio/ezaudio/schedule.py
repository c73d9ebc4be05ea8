"""EzAudio's noise schedule, and the steps that a take makes along it."""

from functools import cache

import torch
from torch import Tensor

from ..settings import FULL, Sampling

TRAINING_STEPS = 1000
LATE_SIGNAL = 0.75  # from here on, a quick take has fine steps and no guidance
_FEWEST_EARLY, _FEWEST_LATE = 20, 50  # as steps of a whole schedule; EzAudio's authors use 50
_EARLY_STRIDE, _LATE_STRIDE = 5, 2


@cache
def training_signal() -> Tensor:
    """The signal level at each training timestep; the last is pure noise."""
    betas = torch.linspace(0.00085**0.5, 0.012**0.5, TRAINING_STEPS).square()
    signal = (1 - betas).cumprod(0).sqrt()
    return (signal - signal[-1]) * (signal[0] / (signal[0] - signal[-1]))


def timesteps(sampling: Sampling) -> list[int]:
    steps = sampling.steps
    if sampling.schedule == FULL:
        return _trailing(steps)
    early = _trailing(max(min(steps, _FEWEST_EARLY), steps // _EARLY_STRIDE))
    late = _trailing(max(min(steps, _FEWEST_LATE), steps // _LATE_STRIDE))
    before_late = int((training_signal()[late] < LATE_SIGNAL).sum())
    late = late[before_late - 1 :]
    return [timestep for timestep in early if timestep > late[0]] + late


def _trailing(steps: int) -> list[int]:
    return [round(TRAINING_STEPS * left / steps) - 1 for left in range(steps, 0, -1)]


def signal_levels(sampling: Sampling) -> list[float]:
    """The signal level before each step, and 1 after the last."""
    return [*training_signal()[timesteps(sampling)].tolist(), 1.0]


def calls_by_step(sampling: Sampling) -> list[int]:
    """Two where a step is guided."""
    unguided_from = 1 if sampling.schedule == FULL else LATE_SIGNAL
    levels = signal_levels(sampling)[:-1]
    return [1 + (sampling.guidance != 1 and level < unguided_from) for level in levels]
