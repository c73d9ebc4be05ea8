"""A generator and judges simple enough that the right answer is known."""

import math

import torch

from score_audio.audio import Clip
from score_audio.composite import composite, single, standardize
from score_audio.diffusion import Source, State, ddim_step, noise_level
from score_audio.rewards.judge import Judge
from score_audio.runtime import Runtime
from score_audio.sound import Sound

RUNTIME = Runtime("cpu")
RATE = 8000


class GaussianSource(Source):
    """The exact denoiser for unit Gaussian data. A take's audio is its latent, scaled by 0.1."""

    prompt = "a toy"
    sample_rate = RATE
    calls_per_step = 2
    advance_bytes = decode_bytes = 1

    def __init__(self, steps=20, eta=1.0, size=16):
        self.shape, self.eta = (size,), eta
        self.signal = [math.sin(math.pi / 2 * step / steps) for step in range(steps + 1)]
        self.recipe = {"model": "toy", "steps": steps}
        self.calls = 0
        self.batches = []

    def advance(self, x, steps, noise, after_step):
        self.batches.append(len(x))
        for step in steps:
            signal, next_signal = self.signal[step : step + 2]
            expected_clean, expected_noise = signal * x, noise_level(signal) * x
            velocity = signal * expected_noise - noise_level(signal) * expected_clean
            x, clean = ddim_step(x, velocity, signal, next_signal, self.eta, noise(step))
            self.calls += self.calls_per_step * len(x)
            after_step()
        return State(x, clean)

    def decode(self, clean):
        return 0.1 * clean[:, None]


class FormulaJudge(Judge):
    title = "a formula"
    sample_rate = RATE
    window_bytes = 1

    def __init__(self, axis, formula, checkpoint="toy"):
        super().__init__(checkpoint, f"{checkpoint} {axis}", RUNTIME)
        self.axes, self.formula, self.scored = (axis,), formula, 0

    def score_windows(self, windows, prompts):
        self.scored += len(windows)
        return torch.stack([self.formula(10 * window) for window in windows])[:, None]


def toy_sound(runtime=RUNTIME, memo_bytes=2**20, **settings):
    return Sound(GaussianSource(**settings), runtime, memo_bytes)


def toy_judges():
    return FormulaJudge("clap", lambda x: 0.1 * x[0]), FormulaJudge("pq", lambda x: 6 + x[1])


def mixed(judges, alpha=0.5, by_rank=False):
    return composite(*(standardize(single(judge)) for judge in judges), alpha, by_rank)


def tone(hertz=440, seconds=1.0, rate=48_000, peak=0.5, channels=1):
    time = torch.arange(round(seconds * rate), dtype=torch.float64) / rate
    return Clip((peak * torch.sin(2 * math.pi * hertz * time)).float().repeat(channels, 1), rate)


def noise(seconds=1.0, rate=48_000, seed=0, channels=1):
    """Noise whose level drifts, so that no two stretches sound alike."""
    frames, generator = round(seconds * rate), torch.Generator().manual_seed(seed)
    knots = torch.rand(1, 1, 12, generator=generator) ** 3
    level = torch.nn.functional.interpolate(knots, frames, mode="linear")[0]
    return Clip(0.2 * level * torch.randn(channels, frames, generator=generator), rate)
