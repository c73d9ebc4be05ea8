"""How loud a recording is next to a hole, whatever else happens nearby."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor

SILENCE = 1e-10  # in power: -100 dBFS
FRAME_SECONDS = 0.05
_NEAREST = 3  # frames, which say what is next to the hole
_UNLIKE = 4  # in power: 6 dB
_RECURRING = 4  # a click counts as far as this many frames are as loud

Powers = NDArray[np.float64]  # (channels, frames), outwards from the hole


@dataclass(frozen=True)
class Surroundings:
    stretches: list[Tensor]  # the audio that a patch should sound like, without its offset
    ends: Tensor  # (channels, 2): the power to have at the start of the hole and at its end
    bed: Tensor | None = None  # (channels,): the usual power between peaks
    swing: tuple[float, float] | None = None  # of its frames' power, over their mean


def frame_powers(samples: Tensor, sample_rate: int) -> Tensor:
    size = min(round(FRAME_SECONDS * sample_rate), samples.shape[1])
    return samples.unfold(1, size, size).double().square().mean(2)


def beside(
    sides: list[Tensor], sample_rate: int, reach: float, glides: bool = False, grows: bool = False
) -> Surroundings | None:
    """None if all is silent. Each side runs outwards from the hole, and `reach` seconds count.

    Where the sides differ much, the quieter one is the background, unless the patch `glides` from
    one to the other. If the patch `grows` out of the recording, sounds that recur belong to it.
    """
    size, found = round(FRAME_SECONDS * sample_rate), []
    powers = [frame_powers(side, sample_rate).numpy() for side in sides]
    for side, power in zip(sides, powers, strict=True):
        changed = _changed(power)
        count = min(max(_NEAREST, round(reach / FRAME_SECONDS)), len(changed))
        is_silent = np.median(power[:, :_NEAREST], 1).max() < SILENCE
        if grows and (ndimage.label(changed)[1] > 1 or is_silent):
            count = len(changed)
        elif changed[:count].any():
            count = max(_NEAREST, int(changed.argmax()) - 1)
        near = power[:, :count]
        usual = np.median(near, 1)
        # Another sound's frames must not vouch for a click.
        calm = np.concatenate([p[:, ~_changed(p)] for p in powers] + [near] * grows, 1)
        loudest = -np.sort(-calm)[:, :_RECURRING]
        level = np.minimum(near, 2 * loudest[:, -1:]).mean(1)
        if level.max() >= SILENCE:
            found.append((side[:, : count * size], level, usual))
    if not found:
        return None
    if not glides:
        for this, other in zip(found, found[::-1], strict=True):
            if np.mean((other[1] + SILENCE) / (this[1] + SILENCE)) > _UNLIKE:
                found = [this]
                break
    stretches, levels, beds = zip(*found, strict=True)
    ends = torch.from_numpy(np.stack([levels[0], levels[-1]], 1))
    shares = torch.cat([frame_powers(s, sample_rate).sum(0) / level.sum() for s, level, _ in found])
    swing = float(shares.min()), float(shares.max())
    return Surroundings(list(stretches), ends, torch.from_numpy(np.mean(beds, 0)), swing)


def _changed(power: Powers) -> NDArray[np.bool_]:
    """The frames where another sound or a gap has set in. A click is too brief for that."""
    nearest = np.median(power[:, :_NEAREST], 1, keepdims=True)
    ratios = ndimage.median_filter(((power + SILENCE) / (nearest + SILENCE)).mean(0), _NEAREST)
    return ((ratios > _UNLIKE) | (ratios < 1 / _UNLIKE)) & (np.arange(len(ratios)) >= _NEAREST)
