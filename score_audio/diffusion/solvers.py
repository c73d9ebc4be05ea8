"""The solver, which takes latents down a schedule with any denoiser."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from torch import Tensor

from .noise import State, StepNoise, noise_level

Denoiser = Callable[[Tensor, int], Tensor]  # latents and their step, to velocities


@dataclass
class Meter:
    """A solver reports its steps here, and the model counts its own calls."""

    after_step: Callable[[], None] = lambda: None  # it may raise, to cancel
    calls: int = 0  # for each take of the batch


def solve(
    denoiser: Denoiser,
    x: Tensor,
    signal: Sequence[float],
    steps: range,
    eta: float,
    noise: StepNoise,
    meter: Meter,
    second_order: bool = False,
    before: Tensor | None = None,
) -> State:
    """DDIM, or its second-order form. `before` is the clean estimate of the step before these."""
    clean = x
    for step in steps:
        level, velocity = signal[step], denoiser(x, step)
        clean = level * x - noise_level(level) * velocity
        if second_order and before is not None:  # aim at the estimate of the step's middle
            lead = _lead(*signal[step - 1 : step + 2])
            velocity = velocity - lead / noise_level(level) * (clean - before)
        x, before = _ddim_step(x, velocity, level, signal[step + 1], eta, noise(step)), clean
        meter.after_step()
    return State(x, clean)


def _lead(earlier: float, now: float, later: float) -> float:
    """Half of this step as a share of the last, in log SNR, as in DPM-Solver++(2M)."""
    if earlier == 0 or later == 1:  # an endless step gives no slope
        return 0
    first, second, third = (math.log(a / noise_level(a)) for a in (earlier, now, later))
    return (third - second) / (2 * (second - first))


def _ddim_step(
    x: Tensor, velocity: Tensor, signal: float, next_signal: float, eta: float, noise: Tensor
) -> Tensor:
    """Move x from one signal level to the next; `eta` scales the fresh noise."""
    clean = signal * x - noise_level(signal) * velocity
    old_noise = signal * velocity + noise_level(signal) * x
    next_variance = 1 - next_signal**2
    fresh = eta**2 * next_variance / (1 - signal**2) * (1 - signal**2 / next_signal**2)
    kept = max(0.0, next_variance - fresh)  # rounding can take it below 0
    return next_signal * clean + math.sqrt(kept) * old_noise + math.sqrt(fresh) * noise
