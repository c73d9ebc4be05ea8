"""Copies of a clip with a change that nobody would prefer."""

import math
from dataclasses import replace

import torch
import torch.nn.functional as F


def changing(change):
    return lambda clip: replace(clip, samples=change(clip.samples, clip.sample_rate))


def with_pop(samples, rate):
    popped = samples.clone()
    popped[:, round(0.4 * samples.shape[1])] = 0.99
    return popped


def with_thump(samples, rate):
    time, start = torch.arange(rate // 200) / rate, round(0.6 * samples.shape[1])
    thump = -0.85 * (-1000 * time).exp() * torch.cos(2 * math.pi * 400 * time)
    return samples + F.pad(thump, (start, samples.shape[1] - start - len(thump)))


def with_hum(hertz, harmonics, decibels):
    def hummed(samples, rate):
        phase = 2 * math.pi * hertz * torch.arange(samples.shape[1], dtype=torch.float64) / rate
        hum = sum(size * torch.sin(n * phase) for n, size in enumerate(harmonics, 1)).float()
        return samples + hum / hum.std() * samples.std() * 10 ** (decibels / 20)

    return changing(hummed)


def in_hiss(samples, rate):
    """Between silences as a 16-bit recorder leaves them."""
    hiss = torch.randn(2, len(samples), 2 * rate, generator=torch.Generator().manual_seed(0))
    return torch.cat([1e-5 * hiss[0], samples, 1e-5 * hiss[1]], 1)


# The judges are given the very same samples for these.
INAUDIBLE = {
    "silence after": changing(lambda x, rate: F.pad(x, (0, round(4.9 * rate)))),
    "silence before": changing(lambda x, rate: F.pad(x, (round(1.2345 * rate), 0))),
    "polarity": changing(lambda x, rate: -x),
    "anti-phase": changing(lambda x, rate: torch.cat([x, -x])),
    "centre of 5.1": changing(lambda x, rate: F.pad(x, (0, 0, 2, 3))),
    "quieter": changing(lambda x, rate: 0.05 * x),
    "louder": changing(lambda x, rate: 9 * x),
    "DC": changing(lambda x, rate: x + 0.05),
}
BLEMISHES = {
    "pop": changing(with_pop),
    "five pops": changing(
        lambda x, rate: x.index_fill(1, (torch.arange(1, 6) * x.shape[1]) // 7, 0.95)
    ),
    "thump": changing(with_thump),
    "dithered silence": changing(in_hiss),
}
DAMAGE = {
    "clipping": changing(lambda x, rate: (6 * x / x.abs().max()).clamp(-1, 1)),
    "50 Hz buzz": with_hum(50, [1, 0.5, 0.3, 0.2, 0.1], -10),
    "60 Hz hum": with_hum(60.03, [1], -14),
}
