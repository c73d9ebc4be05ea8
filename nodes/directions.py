"""Nodes that direct a search: like this, not that, and on these beats."""

from typing import TYPE_CHECKING, cast

from comfy_api.latest import io
from comfy_execution.graph_utils import ExecutionBlocker

from ..score_audio.audio.guide import Guide, recorded_guide
from ..score_audio.diffusion.source import Sound
from ..score_audio.directions import STEERINGS, check_hits
from ..score_audio.editing.steering import steered
from ..score_audio.errors import ScoreError
from ..score_audio.rewards.composite import Reward, single
from ..score_audio.rewards.likeness import Likeness, Reference
from ..score_audio.rewards.prompts import remarks_on
from ..score_audio.rewards.timing import Following
from ..score_audio.settings import Sampling
from . import host, jobs, wires
from .wires import CATEGORY, Audio, RewardWire, SoundWire

if TYPE_CHECKING:
    from ..score_audio.rewards.clap import Clap

_NO_SOUND = "Follow Timing has no sound to steer. Wire Describe Sound into it."


def _clap_input() -> io.Input:
    return RewardWire.Input("clap", tooltip="From Load CLAP Reward, whose model this shares.")


def _clap_of(reward: Reward) -> "Clap":
    if (judge := next((judge for judge in reward.judges if judge.embeds), None)) is None:
        raise ScoreError("This node listens through CLAP. Wire Load CLAP Reward into clap.")
    return cast("Clap", judge)


class LikeReward(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="SCORE_LikeReward",
            display_name="Like This Reward",
            category=CATEGORY,
            description="A judge of how near a take is to your reference recordings.",
            search_aliases=["reference", "similar audio", "match"],
            inputs=[
                _clap_input(),
                io.Autogrow.Input(
                    "references",
                    io.Autogrow.TemplatePrefix(
                        io.Audio.Input("audio", tooltip="A recording, a batch or a folder."),
                        prefix="audio",
                        min=0,  # or muting the first would be refused
                        max=16,
                    ),
                    tooltip="What it should sound like. None of their audio enters a take.",
                ),
            ],
            outputs=[RewardWire.Output(display_name="reward", tooltip="Likeness, -1 to 1.")],
            is_input_list=True,
        )

    @classmethod
    def execute(
        cls,
        clap: list[Reward],
        references: dict[str, list[Audio | wires.Unread | None]] | None = None,
    ) -> io.NodeOutput:
        given: list[Reference] = []
        for audio in (audio for wire in (references or {}).values() for audio in wire):
            if audio is None:
                raise ScoreError("A reference carries no sound, as from a video without any.")
            if isinstance(audio, wires.Unread):
                given.append(audio.path)
            else:
                given += [clip for clip, _ in wires.named_clips(audio)]
        judge = Likeness(_clap_of(clap[0]), given, host.store())
        jobs.show_status(f"{len(given)} reference{'s' * (len(given) > 1)}")
        return io.NodeOutput(single(judge))


class AvoidReward(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="SCORE_AvoidReward",
            display_name="Avoid Reward",
            category=CATEGORY,
            description="A judge that marks a take down for an unwanted sound, however brief.",
            search_aliases=["negative prompt", "not that"],
            inputs=[
                _clap_input(),
                io.String.Input(
                    "avoid",
                    default="",
                    tooltip="Sounds that must not be heard, such as: speech, music. Empty uses the "
                    "avoid of Describe Sound or of each cue.",
                ),
            ],
            outputs=[RewardWire.Output(display_name="reward", tooltip="Higher is cleaner.")],
        )

    @classmethod
    def execute(cls, clap: Reward, avoid: str) -> io.NodeOutput:
        from ..score_audio.rewards.intrusion import Intrusion

        judge = Intrusion(_clap_of(clap), avoid)
        jobs.show_status(" ".join(remarks_on("", avoid)))
        return io.NodeOutput(single(judge))


class FollowTiming(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="SCORE_FollowTiming",
            display_name="Follow Timing",
            category=CATEGORY,
            description="Makes a sound land on given times or follow a recording's loudness, and "
            "judges how well it does.",
            search_aliases=["hits", "beats", "sync", "envelope", "controlnet"],
            inputs=[
                io.String.Input(
                    "hits",
                    default="0.4 1.1 2.5",
                    tooltip="The seconds on which a sound should start. A wired guide takes their "
                    "place.",
                ),
                io.Combo.Input(
                    "steer",
                    list(STEERINGS),
                    tooltip="arrange lays each take's own sounds on the timing, on any model. "
                    "controlnet is EzAudio-L's own, about 1 GB. none only judges.",
                ),
                SoundWire.Input(
                    "sound", optional=True, tooltip="From Describe Sound. Rank Audio needs none."
                ),
                io.Audio.Input(
                    "guide", optional=True, tooltip="A recording to follow, such as your own voice."
                ),
            ],
            outputs=[
                SoundWire.Output("timed", display_name="sound", tooltip="For SCORE Sampler."),
                RewardWire.Output(display_name="reward", tooltip="How well it follows, 0 to 1."),
            ],
        )

    @classmethod
    def execute(
        cls, hits: str, steer: str, sound: Sound | None = None, **wired: Audio | wires.Unread | None
    ) -> io.NodeOutput:
        if "guide" in wired:
            guide = recorded_guide(wires.one_clip(wired["guide"], "Follow Timing", "guide")[0])
        elif not (guide := Guide(check_hits(hits))).hits:
            raise ScoreError("Type the hits in seconds, such as 0.4 1.1 2.5, or wire in a guide.")
        timed = steered(sound, guide, steer) if sound else ExecutionBlocker(_NO_SOUND)
        told = f"{len(guide.hits)} hit{'s' * (len(guide.hits) > 1)}"
        told = told if guide.hits else f"{guide.end:.2f} s of the guide, not the hits"
        sampling = timed.recipe.sampling if sound else None
        jobs.show_status(
            told + (f", in {sampling.seconds:g} s" if isinstance(sampling, Sampling) else "")
        )
        return io.NodeOutput(timed, single(Following(guide, host.runtime())))
