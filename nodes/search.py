"""Nodes that give ranked takes: by searching, or from audio made elsewhere."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from comfy_api.latest import io

from ..score_audio import settings
from ..score_audio.audio import Clip
from ..score_audio.composite import Reward
from ..score_audio.errors import ScoreError
from ..score_audio.imported import ImportedJury, rank_clips
from ..score_audio.jury import Jury
from ..score_audio.picks import sound_key
from ..score_audio.prompts import remarks_on
from ..score_audio.search import recall, search
from ..score_audio.settings import Evolution, Plan
from ..score_audio.sound import Sound
from ..score_audio.takes import TakeId
from . import host, wires
from .wires import CATEGORY, Audio, TakesWire, limits

METHODS = {label: name for name, label in settings.METHODS.items()}


def _evolution_inputs() -> list[io.Input]:
    share = {"step": 0.05, "round": 0.01, "advanced": True}
    return [
        io.Float.Input(
            "founder_share",
            default=Evolution.founder_share,
            **limits(settings.FOUNDER_SHARE),
            **share,
            tooltip="The part of the budget spent on fresh takes, before any are varied.",
        ),
        io.String.Input(
            "levels",
            default=", ".join(map(str, Evolution.levels)),
            advanced=True,
            tooltip="How far formed a take is, from 0 to 1, when it is varied: one number per "
            "round. Later variations are cheaper and closer to their parent.",
        ),
        io.Int.Input(
            "elites",
            default=Evolution.elites,
            **limits(settings.ELITES),
            advanced=True,
            tooltip="How many of the best takes are varied in each round.",
        ),
        io.Float.Input(
            "mutation",
            default=Evolution.mutation,
            **limits(settings.SHARE),
            **share,
            tooltip="How hard a variation is nudged away from its parent.",
        ),
    ]


def _evolution(levels: str | None = None, **others: Any) -> Evolution:
    if levels is None:
        return Evolution()
    try:
        numbers = tuple(float(word) for word in re.findall(r"[^\s,;]+", levels))
    except ValueError:
        raise ScoreError(f'Levels must be numbers, such as 0.5, 0.75; not "{levels}".') from None
    return Evolution(levels=numbers, **others)


class ScoreSampler(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        options = [
            io.DynamicCombo.Option(name, _evolution_inputs() if name == "EvoSearch" else [])
            for name in METHODS
        ]
        return io.Schema(
            node_id="SCORE_Sampler",
            display_name="SCORE Sampler",
            category=CATEGORY,
            description="Makes many takes of a sound, judges them and gives the best.",
            search_aliases=["best of n", "evosearch", "sound effect"],
            inputs=[
                wires.sound_input(),
                wires.reward_input(),
                io.Int.Input(
                    "takes",
                    default=Plan.budget,
                    **limits(settings.TAKES),
                    tooltip="The budget: the work of this many whole takes.",
                ),
                wires.seed_input(),
                wires.loudness_input(
                    "matched judges and outputs every take at -23 LUFS, so that being quiet is no "
                    "advantage. as generated is the paper's way."
                ),
                io.Int.Input(
                    "batch_size",
                    default=0,
                    min=0,
                    max=settings.BATCH_SIZE[1],
                    advanced=True,
                    tooltip="Takes made at once; 0 fits it to your GPU. It does not change them.",
                ),
                io.DynamicCombo.Input(
                    "method",
                    options,
                    tooltip="Refine reworks the best takes, for the best result at one α. "
                    "Best-of-N makes unrelated takes, so a new α is free. EvoSearch is the "
                    "paper's. naive makes just one.",
                ),
            ],
            outputs=[
                io.Audio.Output(display_name="audio", tooltip="The best take."),
                io.Latent.Output(display_name="latent", tooltip="The best take, undecoded."),
                TakesWire.Output(display_name="takes", tooltip="Every take, for Audition Takes."),
            ],
            accept_all_inputs=True,  # Audition Takes passes `held` to its own copy of this node
        )

    @classmethod
    def execute(
        cls,
        sound: Sound,
        reward: Reward,
        takes: int,
        seed: int,
        loudness: str,
        batch_size: int,
        method: dict[str, Any],
        held: dict[str, Any] | None = None,
        **_settings_of_other_methods: Any,
    ) -> io.NodeOutput:
        name = METHODS[method.pop("method")]
        matched = loudness == wires.MATCHED
        plan = Plan(name, takes, seed, matched, _evolution(**method), batch_size or None)
        # The same graph gives another sound once a file that it loads has changed.
        if held is None or held["sound"] != sound_key(
            sound.source.prompt, sound.source.recipe, plan
        ):
            found = search(sound, reward, plan)
        else:
            found = recall(sound, reward, plan, TakeId.parse(held["take"]), held["alone"])
        audio = wires.take_as_audio(found, found.best)
        latent = {"samples": sound.latent(cast(TakeId, found.best.id))[None].clone()}
        host.show_status(f"Best of {len(found.ranked)}: {found.nfe} calls, {found.nfe_done} new")
        return io.NodeOutput(audio, latent, found)


# Rank Audio is downstream of α, so what the judges said has to outlive the node's output.
_IMPORTED: ImportedJury = Jury()


class RankAudio(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="SCORE_RankAudio",
            display_name="Rank Audio",
            category=CATEGORY,
            description="Ranks recordings or another generator's output. The audio is not changed.",
            inputs=[
                io.Autogrow.Input(
                    "clips",
                    io.Autogrow.TemplatePrefix(
                        io.Audio.Input("audio", tooltip="One clip, a batch or a list."),
                        prefix="audio",
                        min=0,  # or muting the first would be refused
                        max=64,
                    ),
                    tooltip="The audio to rank, at any rate, channel count and length.",
                ),
                wires.reward_input(),
                io.String.Input(
                    "prompt",
                    multiline=True,
                    default="a dog barking",
                    placeholder="What should it sound like?",
                    tooltip="What the audio should sound like, up to about 50 words.",
                ),
                wires.loudness_input(
                    "matched judges a copy of every clip at -23 LUFS, so that being quiet is no "
                    "advantage. as generated judges each at its own level."
                ),
            ],
            outputs=[
                io.Audio.Output(display_name="audio", tooltip="The best clip, untouched."),
                TakesWire.Output(display_name="takes", tooltip="Every clip, for Audition Takes."),
            ],
            is_input_list=True,
        )

    @classmethod
    def execute(
        cls,
        reward: list[Reward],
        prompt: list[str],
        loudness: list[str],
        clips: dict[str, list[Audio | wires.Unread | None]] | None = None,
    ) -> io.NodeOutput:
        if len(set(prompt)) > 1 or len(reward) > 1:
            raise ScoreError("Rank Audio compares clips by one prompt and one reward, not a list.")
        given: list[Clip | Path] = []
        skipped = []
        for socket, wire in (clips or {}).items():
            for audio in wire:
                if audio is None:
                    skipped.append(f"{socket} carries no sound, as from a video without any.")
                elif isinstance(audio, wires.Unread):
                    given.append(audio.path)
                else:
                    given += [clip for clip, _ in wires.named_clips(audio)]
        if not given:
            raise ScoreError(" ".join([*skipped, "Wire in some audio to rank, or unmute it."]))
        matched = loudness[0] == wires.MATCHED
        found = rank_clips(given, prompt[0], reward[0], matched, _IMPORTED, skipped.append)
        found = replace(found, skipped=tuple(map(host.without_folders, skipped)))
        remarks = remarks_on(found.prompt) + found.remarks
        host.show_status(" ".join(remarks) or f"Ranked {len(found.ranked)} clips")
        return io.NodeOutput(wires.take_as_audio(found, found.best), found)
