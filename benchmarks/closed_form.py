"""A generator whose denoiser is exact, and judges whose best take is known."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from score_audio.diffusion import Source, State, StepNoise, ddim_step, keyed_noise, noise_level
from score_audio.rewards.judge import Judge
from score_audio.runtime import Runtime

SIZE = 256
SPREADS = torch.logspace(math.log10(8), math.log10(0.3), SIZE)  # coarse features, then fine ones
LEVEL = 0.01  # of the audio, against the latent


def flow_levels(steps: int, shift: float) -> list[float]:
    """A rectified flow's schedule, such as Stable Audio 3's."""
    times = [1 - step / steps for step in range(steps + 1)]
    sigmas = [shift * t / (1 + (shift - 1) * t) for t in times]
    return [(1 - sigma) / math.hypot(1 - sigma, sigma) for sigma in sigmas]


class Gaussian(Source):
    prompt, shape, sample_rate = "a Gaussian", (SIZE,), 8000
    calls_per_step = advance_bytes = decode_bytes = 1

    def __init__(self, signal: Sequence[float], eta: float) -> None:
        self.signal, self.eta, self.recipe = signal, eta, {}

    def advance(
        self, x: Tensor, steps: range, noise: StepNoise, after_step: Callable[[], None]
    ) -> State:
        for step in steps:
            a, n = self.signal[step], noise_level(self.signal[step])
            velocity = a * n * (1 - SPREADS**2) * x / ((a * SPREADS) ** 2 + n**2)
            x, clean = ddim_step(x, velocity, a, self.signal[step + 1], self.eta, noise(step))
            after_step()
        return State(x, clean)

    def decode(self, clean: Tensor) -> Tensor:
        return LEVEL * clean[:, None]


class Nearness(Judge):
    """Minus the squared distance to a fixed take, over some of the features."""

    sample_rate, window_bytes = Gaussian.sample_rate, 1

    def __init__(self, axis: str, features: slice, runtime: Runtime) -> None:
        super().__init__(axis, axis, runtime)
        self.title, self.axes, self.features = axis, (axis,), features
        self.target = keyed_noise([SIZE], axis)

    def score_windows(self, windows: Sequence[Tensor], prompts: Sequence[str]) -> Tensor:
        errors = torch.stack(list(windows)) / LEVEL / SPREADS - self.target
        return -errors[:, self.features].square().sum(1, keepdim=True)
