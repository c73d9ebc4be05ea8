"""Classifier-free guidance, as a wrapper that makes one denoiser of a model's two branches."""

from collections.abc import Callable

import torch
from torch import Tensor

from .solvers import Denoiser

Branches = Callable[[Tensor, int], Tensor]  # velocities for the prompt, then for what to avoid


def guided(branches: Branches, guidance: float, rescale: float) -> Denoiser:
    def denoiser(x: Tensor, step: int) -> Tensor:
        prompted, *avoided = branches(x, step)
        return guide(prompted, avoided[0], guidance, rescale) if avoided else prompted

    return denoiser


def guide(prompted: Tensor, avoided: Tensor, guidance: float, rescale: float) -> Tensor:
    """The guided velocity, pulled back towards the prompted one's spread."""
    pushed = torch.lerp(avoided, prompted, guidance)
    ratio = prompted.std((1, 2), keepdim=True) / pushed.std((1, 2), keepdim=True)
    return pushed * (rescale * ratio + 1 - rescale)
