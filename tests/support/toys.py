"""A generator and judges simple enough that the right answer is known."""

import math

import torch

from score_audio.audio.clip import Clip
from score_audio.diffusion.noise import noise_level
from score_audio.diffusion.recipe import Recipe
from score_audio.diffusion.solvers import solve
from score_audio.diffusion.source import Sound, Source
from score_audio.editing import edited
from score_audio.ezaudio.source import Prompted
from score_audio.rewards.composite import composite, single, standardize
from score_audio.rewards.judge import Judge
from score_audio.runtime.devices import Runtime
from score_audio.search.rendering import Renderer
from score_audio.settings import Sampling

RUNTIME = Runtime("cpu")
RATE = 8000


class GaussianSource(Source):
    """The exact denoiser for unit Gaussian data. A take's audio is its latent, scaled by 0.1."""

    def __init__(self, steps=20, eta=1.0, size=16):
        signal = [math.sin(math.pi / 2 * step / steps) for step in range(steps + 1)]
        super().__init__((size,), signal, self.advance, self.decode, RATE)
        self.eta, self.calls, self.batches = eta, 0, []

    def advance(self, x, steps, noise, meter, before=None):
        def denoiser(x, step):
            signal = self.signal[step]
            expected_clean, expected_noise = signal * x, noise_level(signal) * x
            meter.calls += 2  # as a guided model makes
            self.calls += 2 * len(x)
            return signal * expected_noise - noise_level(signal) * expected_clean

        self.batches.append(len(x))
        return solve(denoiser, x, self.signal, steps, self.eta, noise, meter)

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


def gaussian(prompt="a toy", steps=20, eta=1.0, size=16):
    recipe = Recipe(prompt, "toy", Sampling(steps=steps, eta=eta), f"size {size}")
    return Sound(recipe, GaussianSource(steps, eta, size))


def toy_sound(runtime=RUNTIME, store=None, **settings):
    return Renderer(gaussian(**settings), runtime, store)


def with_texts(model, texts, sampling, prompt="a test"):
    """EzAudio on a prompt that is already encoded."""
    prompted = Prompted(model, lambda: texts, sampling, sampling)
    recipe = Recipe(prompt, model.name, sampling, model.fingerprint, model.precision)
    return Renderer(Sound(recipe, prompted.source, generator=prompted), model.runtime)


def editing(renderer, *edit):
    return Renderer(edited(renderer.sound, *edit), renderer.runtime)


def clips_of(renderer, takes, **options):
    renderer.render(takes, **options)
    return {take: renderer.clip(take) for take in takes}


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
