"""A latent whose end runs on into its start, and that may be longer than a model hears at once."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

import torch
from torch import Tensor

from ..audio.fades import crossfade
from .noise import noise_level
from .solvers import Denoiser

DECODED_FRAMES = 300  # at once
_OVERLAP = 0.25  # of a window
_SHIFT = 0.382  # of a window at each step, so that no place is at an edge twice running
_SHARED_BELOW = 0.75  # the signal level by which a sound's level and colour are settled
_MARGIN, _CROSSFADE = 25, 5  # frames


def window_count(frames: int, width: int) -> int:
    return math.ceil(frames / (width * (1 - _OVERLAP)))


def in_windows(denoiser: Denoiser, width: int, signal: Sequence[float]) -> Denoiser:
    """Overlapping windows all round the circle, which are made to agree on their mean frame."""

    def denoise(x: Tensor, step: int) -> Tensor:
        frames, within = x.shape[-1], torch.arange(width, device=x.device)
        count, shift = window_count(frames, width), round(step * _SHIFT * width)
        places = [(within + shift + n * frames // count) % frames for n in range(count)]
        windows = torch.stack([x[..., place] for place in places])
        velocities = torch.stack([denoiser(window, step) for window in windows])
        if (level := signal[step]) < _SHARED_BELOW:
            means = (level * windows - noise_level(level) * velocities).mean(-1, keepdim=True)
            velocities = velocities + (means - means.mean(0)) / noise_level(level)
        taper = (torch.minimum(within + 1, width - within) / (_OVERLAP * width)).clamp(max=1)
        total, weights = torch.zeros_like(x), x.new_zeros(frames)
        for place, velocity in zip(places, velocities, strict=True):
            total[..., place] += taper * velocity
            weights[place] += taper
        return total / weights

    return denoise


def _pieces(frames: int) -> Iterator[tuple[int, int, Tensor]]:
    """Where each starts and stops, and its frames with a margin on both sides."""
    count = math.ceil(frames / (DECODED_FRAMES - 2 * _MARGIN))
    for first, stop in pairwise(n * frames // count for n in range(count + 1)):
        yield first, stop, torch.arange(first - _MARGIN, stop + _MARGIN) % frames


def encoded_round(encode: Callable[[Tensor], Tensor], loop: Tensor, hop: int) -> Tensor:
    """A (1, samples) loop of whole frames as one latent."""
    framed = loop.unflatten(1, (-1, hop))
    pieces = (framed[:, around].flatten(1) for _, _, around in _pieces(framed.shape[1]))
    return torch.cat([encode(piece)[:, _MARGIN:-_MARGIN] for piece in pieces], 1)


def decoded_round(
    decode: Callable[[Tensor], Tensor], latent: Tensor, hop: int, samples: int
) -> Tensor:
    """One (C, frames) latent as a seamless loop of that many samples, `hop` to a frame."""
    frames, fade = latent.shape[-1], _CROSSFADE * hop
    pieces = []
    for first, stop, around in _pieces(frames):
        length = min(stop * hop, samples) - first * hop
        pieces.append(decode(latent[None, :, around])[0, :, _MARGIN * hop :][:, : length + fade])
    share = torch.linspace(0, 1, fade)
    joined = [
        torch.cat([crossfade(before[:, -fade:], piece[:, :fade], share), piece[:, fade:-fade]], 1)
        for before, piece in pairwise([pieces[-1], *pieces])
    ]
    return torch.cat(joined, 1)
