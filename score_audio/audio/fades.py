"""Fades into and out of silence, and from one sound into another."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from .clip import Clip

_TINY = 1e-20


def faded(clip: Clip, rise_seconds: float, fall_seconds: float) -> Clip:
    """Its first and last sample become 0."""
    samples, frames = clip.samples.clone(), clip.samples.shape[1]
    rise, fall = (
        torch.linspace(0, math.pi / 2, min(round(seconds * clip.sample_rate), frames)).sin() ** 2
        for seconds in (rise_seconds, fall_seconds)
    )
    samples[:, : len(rise)] *= rise
    samples[:, frames - len(fall) :] *= fall.flip(0)
    return replace(clip, samples=samples)


def crossfade(old: Tensor, new: Tensor, share: Tensor) -> Tensor:
    """`share` of the new at each sample. The power stays level however alike the two are."""
    likeness = torch.cosine_similarity(old.flatten(), new.flatten(), 0, _TINY).clamp(min=0)
    old_gain, new_gain = (math.pi / 2 * share).cos(), (math.pi / 2 * share).sin()
    return (old_gain * old + new_gain * new) / (1 + 2 * likeness * old_gain * new_gain).sqrt()
