"""Solvers: short functions that take latents down a schedule with any denoiser."""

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


def ddim(
    denoiser: Denoiser,
    x: Tensor,
    signal: Sequence[float],
    steps: range,
    eta: float,
    noise: StepNoise,
    meter: Meter,
) -> State:
    state = State(x, x)
    for step in steps:
        velocity = denoiser(state.x, step)
        state = ddim_step(state.x, velocity, signal[step], signal[step + 1], eta, noise(step))
        meter.after_step()
    return state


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
