"""A generator whose denoiser is exact, and judges whose best take is known."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from score_audio.diffusion.noise import State, StepNoise, keyed_noise, noise_level
from score_audio.diffusion.recipe import Recipe
from score_audio.diffusion.solvers import Denoiser, Meter, solve
from score_audio.diffusion.source import HOST_JUDGING_CALLS, Sound, Source
from score_audio.ezaudio.schedule import calls_by_step, signal_levels
from score_audio.rewards.judge import Judge
from score_audio.runtime.devices import Runtime
from score_audio.settings import QUICK, Sampling

SIZE, RATE = 256, 8000
SPREADS = torch.logspace(math.log10(8), math.log10(0.3), SIZE)  # coarse features, then fine ones
LEVEL = 0.01  # of the audio, against the latent


def flow_levels(steps: int, shift: float) -> list[float]:
    """A rectified flow's schedule, such as Stable Audio 3's."""
    times = [1 - step / steps for step in range(steps + 1)]
    sigmas = [shift * t / (1 + (shift - 1) * t) for t in times]
    return [(1 - sigma) / math.hypot(1 - sigma, sigma) for sigma in sigmas]


def exact_denoiser(signal: Sequence[float]) -> Denoiser:
    def denoiser(x: Tensor, step: int) -> Tensor:
        a, n = signal[step], noise_level(signal[step])
        return a * n * (1 - SPREADS**2) * x / ((a * SPREADS) ** 2 + n**2)

    return denoiser


def on_ezaudios_schedule(sampling: Sampling) -> Sound:
    return _gaussian(sampling, signal_levels(sampling), calls_by_step(sampling))


def on_a_flow(steps: int = 8) -> Sound:
    """Unguided, and priced as one of the host's own models."""
    sound = _gaussian(Sampling(steps=steps, eta=0), flow_levels(steps, shift=2), [1] * steps)
    sound.source.judging_calls = HOST_JUDGING_CALLS
    return sound


def _gaussian(sampling: Sampling, signal: Sequence[float], calls: Sequence[int]) -> Sound:
    def advance(
        x: Tensor, steps: range, noise: StepNoise, meter: Meter, before: Tensor | None = None
    ) -> State:
        meter.calls += sum(calls[step] for step in steps)
        path = x, signal, steps, sampling.eta, noise
        return solve(exact_denoiser(signal), *path, meter, sampling.schedule == QUICK, before)

    def decode(clean: Tensor) -> Tensor:
        return LEVEL * clean[:, None]

    source = Source((SIZE,), signal, advance, decode, RATE, step_costs=calls)
    return Sound(Recipe("a Gaussian", "exact", sampling), source)


class Nearness(Judge):
    """Minus the squared distance to a fixed take, over some of the features."""

    sample_rate, window_bytes = RATE, 1

    def __init__(self, axis: str, features: slice, runtime: Runtime) -> None:
        super().__init__(axis, axis, runtime)
        self.title, self.axes, self.features = axis, (axis,), features
        self.target = keyed_noise([SIZE], axis)

    def score_windows(self, windows: Sequence[Tensor], prompts: Sequence[str]) -> Tensor:
        errors = torch.stack(list(windows)) / LEVEL / SPREADS - self.target
        return -errors[:, self.features].square().sum(1, keepdim=True)
