"""The wire types, and the inputs and conversions that several nodes share."""

from typing import Any

from comfy_api.latest import io
from torch.utils.weak import WeakTensorKeyDictionary

from ..score_audio import settings
from ..score_audio.audio import Clip
from ..score_audio.composite import loudness_name
from ..score_audio.errors import ScoreError
from ..score_audio.picks import source_name
from ..score_audio.takes import Take, Takes

CATEGORY = "audio/SCORE"

ModelWire = io.Custom("SCORE_EZAUDIO")
SoundWire = io.Custom("SCORE_SOUND")
RewardWire = io.Custom("SCORE_REWARD")
TakesWire = io.Custom("SCORE_TAKES")

Audio = dict[str, Any]
MATCHED = loudness_name(True)
_NAMES = WeakTensorKeyDictionary()


def take_as_audio(takes: Takes, take: Take) -> Audio:
    """A copy, since other packs' nodes may write into what they are given."""
    clip = takes.audio(take)
    waveform = clip.samples[None].clone()
    if name := source_name(takes, take):
        _NAMES[waveform] = name, clip.digest()
    return {"waveform": waveform, "sample_rate": clip.sample_rate}


def take_name(audio: Audio) -> str | None:
    """The generated take that this is, unless a node has changed its samples or their rate."""
    name, digest = _NAMES.get(audio["waveform"], (None, None))
    return name if name and as_clips(audio)[0].digest() == digest else None


def as_clips(audio: Audio) -> list[Clip]:
    waveform = audio["waveform"]
    if waveform.dim() != 3:
        raise ScoreError(
            f"AUDIO must be [batch, channels, samples], not {list(waveform.shape)}. "
            "Check the node that made it."
        )
    return [Clip(samples.detach().cpu().float(), int(audio["sample_rate"])) for samples in waveform]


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


def prompt_problem(prompt: str | None) -> bool | str:
    """For validate_inputs, which sees None where the prompt comes by wire."""
    try:
        return prompt is None or bool(settings.check_prompt(prompt))
    except ScoreError as error:
        return str(error)
