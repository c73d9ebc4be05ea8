"""What a patch should sound like: its surroundings, or a level that was asked for."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..audio.clip import Clip
from ..audio.loudness import from_decibels
from ..diffusion.noise import keyed_noise
from ..errors import ScoreError
from ..settings import Extend, Loop, Replace
from .regions import Region
from .surroundings import SILENCE, Surroundings, beside

_CONTEXT_SECONDS = 2  # to each side, in which a sound may recur; an extension looks twice as far
_REACH_SECONDS = (0.25, 1)  # that set the level, for short holes and for long ones
_LEAST_SIDE_SECONDS = 0.005
_IN_SILENCE = {
    "replace": "The audio beside the region is silent, as a repair would be. To put a sound there, "
    "ask for the old level or for a level in dB.",
    "extend": "The source audio ends in silence, which an extension would continue. Trim that off.",
    "loop": "Both ends of the source audio are silent, so it already repeats without a seam. Trim "
    "them off to loop the sound itself.",
}


@dataclass(frozen=True)
class Target:
    wanted: Surroundings
    offset: Tensor  # (channels, 1); DC is no part of the sound
    stands_out: bool  # and so keeps the model's colour


def find_target(edit: Replace | Extend | Loop, recording: Clip, region: Region) -> Target:
    rate, length, hole = recording.sample_rate, recording.samples.shape[1], region.hole
    context = round(_CONTEXT_SECONDS * rate) * (2 if isinstance(edit, Extend) else 1)
    first, stop = max(0, hole.start - context), min(length, hole.stop + context)
    reach = min(max(len(hole) / rate, _REACH_SECONDS[0]), _REACH_SECONDS[1])
    if isinstance(edit, Loop):
        half = min(context, length // 2)
        first, stop, reach = (
            min(-half, hole.start - 1),
            max(half, hole.stop + 1),
            region.fade / rate,
        )
    spans = [range(hole.start - 1, first - 1, -1), range(hole.stop, stop)]
    sides = [region.read(recording, s) for s in spans if len(s) >= _LEAST_SIDE_SECONDS * rate]
    old = region.read(recording, hole)
    offset = torch.cat(sides or [old], 1).median(1, keepdim=True).values
    sides, old = [side - offset for side in sides], old - offset
    kinds = {"glides": isinstance(edit, Loop), "grows": isinstance(edit, Extend)}
    around = beside(sides, rate, reach, **kinds) if sides else None
    old_power = old.double().square().mean(1, keepdim=True)

    if isinstance(edit, Replace) and edit.level is not None:
        if around is None:
            speakers = [recording.speakers[row] for row in region.rows]
            fed = torch.tensor([[speaker != "LFE" or len(speakers) == 1] for speaker in speakers])
            anywhere = old if old_power.max() >= SILENCE else fed * keyed_noise((1, rate), "")
            around = _as_loud_as(anywhere)
        balance = around.ends.mean(1, keepdim=True) / around.ends.mean(1).max()
        ends = (balance * from_decibels(edit.level) ** 2).expand(-1, 2)
        return Target(Surroundings([torch.cat(around.stretches, 1)], ends), offset, True)
    if (isinstance(edit, Replace) and edit.old_level) or not sides:
        if old_power.max() < SILENCE:
            raise ScoreError("The region is silent, so it has no old level. Give a level in dB.")
        return Target(_as_loud_as(old), offset, True)
    if around is None:
        raise ScoreError(_IN_SILENCE[edit.mode])
    return Target(around, offset, False)


def _as_loud_as(samples: Tensor) -> Surroundings:
    return Surroundings([samples], samples.double().square().mean(1, keepdim=True).expand(-1, 2))
