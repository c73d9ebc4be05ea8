"""The wire types, and the inputs and conversions that several nodes share."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from comfy_api.latest import io
from torch.utils.weak import WeakTensorKeyDictionary

from ..score_audio import settings
from ..score_audio.audio.clip import Clip
from ..score_audio.audio.reading import read_audio
from ..score_audio.diffusion.recipe import SourceName
from ..score_audio.errors import ScoreError
from ..score_audio.rewards.composite import loudness_name
from ..score_audio.runtime.keys import stamp
from ..score_audio.takes.picks import Audition, take_name
from ..score_audio.takes.ranking import Ranking
from ..score_audio.takes.take import Scored

CATEGORY = "audio/SCORE"

ModelWire = io.Custom("SCORE_EZAUDIO")
SoundWire = io.Custom("SCORE_SOUND")
RewardWire = io.Custom("SCORE_REWARD")
TakesWire = io.Custom("SCORE_TAKES")

WHOLE_JOB = [io.Hidden.unique_id, io.Hidden.prompt, io.Hidden.extra_pnginfo]

Audio = dict[str, Any]
MATCHED = loudness_name(True)
_KNOWN = WeakTensorKeyDictionary()  # by waveform: what AUDIO has no place for


class Unread:
    """AUDIO that is read when it is used, so that a folder need not fit in memory.

    It is no Mapping, because the host looks into every Mapping that a node returns.
    """

    def __init__(self, path: Path) -> None:
        self.path = path

    def __getitem__(self, key: str) -> Any:
        return _read(self.path, stamp(self.path))[key]

    def __contains__(self, key: str) -> bool:
        return key in ("waveform", "sample_rate")

    def __getattr__(self, name: str) -> Any:
        if name not in ("get", "keys", "copy"):
            raise AttributeError(name)
        return getattr(_read(self.path, stamp(self.path)), name)


@lru_cache(maxsize=1)
def _read(path: Path, version: str) -> Audio:
    return as_audio(read_audio(path))


def as_audio(clip: Clip, name: SourceName | None = None) -> Audio:
    """A copy, since other packs' nodes may write into what they are given."""
    waveform = clip.samples[None].clone(memory_format=torch.contiguous_format)
    if name or clip.origin:
        _KNOWN[waveform] = name, clip.origin, clip.digest()
    return {"waveform": waveform, "sample_rate": clip.sample_rate}


def as_audition(takes: Ranking | Audition) -> Audition:
    """The wire carries plain takes from a sampler, and the listener's choice after a panel."""
    return takes if isinstance(takes, Audition) else Audition(takes, variation_count=0)


def take_as_audio(takes: Ranking, take: Scored) -> Audio:
    return as_audio(takes.audio(take), take_name(takes, take))


def named_clips(audio: Audio) -> list[tuple[Clip, SourceName | None]]:
    """Each clip with its origin, and the generated take that it is, unless a node changed it."""
    waveform = audio["waveform"]
    if waveform.dim() != 3:
        raise ScoreError(
            f"AUDIO must be [batch, channels, samples], not {list(waveform.shape)}. "
            "Check the node that made it."
        )
    clips = [Clip(each.detach().cpu().float(), int(audio["sample_rate"])) for each in waveform]
    name, origin, digest = _KNOWN.get(waveform, (None, None, None))
    if digest and clips[0].digest() == digest:
        return [(replace(clips[0], origin=origin), name)]
    return [(clip, None) for clip in clips]


def one_clip(audio: Audio | Unread | None, node: str, role: str) -> tuple[Clip, SourceName | None]:
    if audio is None:
        raise ScoreError(f"The {role} carries no sound, as from a video without any.")
    if isinstance(audio, Unread):
        raise ScoreError(f"{node} takes one file, and its {role} is a folder. Choose a file.")
    if len(clips := named_clips(audio)) != 1:
        raise ScoreError(f"{node} takes one clip, and its {role} holds {len(clips)}.")
    return clips[0]


def limits(pair: tuple[float, float]) -> dict[str, float]:
    return {"min": pair[0], "max": pair[1]}


def sound_input() -> io.Input:
    return SoundWire.Input("sound", tooltip="The sound to make, from Describe Sound.")


def reward_input() -> io.Input:
    return RewardWire.Input("reward", tooltip="What makes a take good: one reward or a composite.")


def seed_input() -> io.Input:
    return io.Int.Input(
        "seed",
        default=0,
        **limits(settings.SEED),
        # The host's default, randomize, would make new takes whenever α moves.
        control_after_generate=io.ControlAfterGenerate.fixed,
        tooltip="Another seed gives other takes. Keep it fixed while you tune α.",
    )


def loudness_input(tooltip: str) -> io.Input:
    return io.Combo.Input("loudness", [MATCHED, loudness_name(False)], tooltip=tooltip)


def problem_with(check: Callable[[str], object], text: str | None) -> bool | str:
    """For validate_inputs, which sees None where the text comes by wire."""
    try:
        if text is not None:
            check(text)
    except ScoreError as error:
        return str(error)
    return True
