"""Nodes that give ranked takes: by searching, or from audio made elsewhere."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any

from comfy_api.latest import io

from ..score_audio import settings
from ..score_audio.audio.clip import Clip
from ..score_audio.diffusion.source import Sound
from ..score_audio.errors import ScoreError
from ..score_audio.rewards.composite import Reward
from ..score_audio.rewards.prompts import remarks_on
from ..score_audio.search.driver import More, search
from ..score_audio.settings import Evolution, Plan
from ..score_audio.takes.history import save_ranked
from ..score_audio.takes.imported import rank_clips, skipped_notes
from ..score_audio.takes.media import StoredTakes
from . import host, jobs, wires
from .graph import file_before, more_after, picks_after
from .live import Live
from .shelving import file_under_graph
from .wires import CATEGORY, Audio, TakesWire, limits

METHOD_BY_LABEL = {label: name for name, label in settings.METHODS.items()}


def _evolution_inputs() -> list[io.Input]:
    share = {"step": 0.05, "round": 0.01, "advanced": True}
    return [
        io.Float.Input(
            "founder_share",
            default=Evolution.founder_share,
            **limits(settings.FOUNDER_SHARE),
            **share,
            tooltip="The part of the budget spent on fresh takes, before any have children.",
        ),
        io.String.Input(
            "levels",
            default=", ".join(map(str, Evolution.levels)),
            advanced=True,
            tooltip="How far formed a take is, from 0 to 1, when its children fork: one number "
            "per round. Later children are cheaper and closer to their parent.",
        ),
        io.Int.Input(
            "elites",
            default=Evolution.elites,
            **limits(settings.ELITES),
            advanced=True,
            tooltip="How many of the best takes have children in each round.",
        ),
        io.Float.Input(
            "mutation",
            default=Evolution.mutation,
            **limits(settings.SHARE),
            **share,
            tooltip="How hard a child is nudged away from its parent.",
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
            for name in METHOD_BY_LABEL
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
                    default=settings.QUICK_REFINING_BUDGET,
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
            hidden=wires.WHOLE_JOB,
        )

    @classmethod
    def fingerprint_inputs(cls, **_: Any) -> Any:
        """Its result also depends on what its panels ask, and on its user's store."""
        job = jobs.running()
        asked = [after(job.graph, cls.hidden.unique_id) for after in (picks_after, more_after)]
        return repr([asked, job.user, host.store().losses()])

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
    ) -> io.NodeOutput:
        name, matched = METHOD_BY_LABEL[method.pop("method")], loudness == wires.MATCHED
        plan = Plan(name, takes, seed, matched, _evolution(**method), batch_size or None)
        picks = picks_after(cls.hidden.prompt, cls.hidden.unique_id)
        more = more_after(cls.hidden.prompt, cls.hidden.unique_id).get(
            sound.recipe.key(seed), More()
        )
        live = Live(cls.hidden)
        found = search(host.renderer(sound), reward, plan, picks, live.show, more)
        live.file(found)
        assert found.search and isinstance(found.media, StoredTakes)
        calls = (
            f"Best of {len(found.ranked)}: {found.search.nfe} calls, {found.search.nfe_done} new"
        )
        jobs.show_status(". ".join([calls, *found.notes]))
        latent = {"samples": found.media.latent(found.best)[None]}
        return io.NodeOutput(wires.take_as_audio(found, found.best), latent, found)


def _named(clip: Clip, file: str | None) -> Clip:
    """The host's Load Audio passes on no name, but its widget has one."""
    if file is None or (origin := clip.as_own().origin) is None:
        return clip
    return replace(clip, origin=replace(origin, stem=PureWindowsPath(file).stem))


def _names(clips: list[Clip | Path], wire: str) -> list[str]:
    """A file's own name, with its folder if another has it too. Other audio goes by its wire."""
    stems = Counter(clip.stem for clip in clips if isinstance(clip, Path))

    def name(number: int, clip: Clip | Path) -> str:
        if isinstance(clip, Path):
            return clip.stem if stems[clip.stem] == 1 else f"{clip.parent.name}/{clip.name}"
        own = clip.origin and clip.origin.stem
        return own or (f"{wire} ({number})" if len(clips) > 1 else wire)

    return [name(number, clip) for number, clip in enumerate(clips, 1)]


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
            hidden=wires.WHOLE_JOB,
            is_input_list=True,
        )

    @classmethod
    def fingerprint_inputs(cls, **_: Any) -> Any:
        return repr([jobs.running().user, host.store().losses()])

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
        skipped: list[str] = []
        names: list[str] = []
        for socket, wire in (clips or {}).items():
            loaded = file_before(cls.hidden.prompt, cls.hidden.unique_id, f"clips.{socket}")
            on_wire: list[Clip | Path] = []
            for audio in wire:
                if audio is None:
                    skipped.append(f"{socket} carries no sound, as from a video without any.")
                elif isinstance(audio, wires.Unread):
                    on_wire.append(audio.path)
                else:
                    on_wire += [_named(clip, loaded) for clip, _ in wires.named_clips(audio)]
            given += on_wire
            names += _names(on_wire, socket)
        if not given:
            raise ScoreError(" ".join([*skipped, "Wire in some audio to rank, or unmute it."]))
        matched = loudness[0] == wires.MATCHED
        found = rank_clips(
            given, prompt[0], reward[0], matched, host.store(), skipped.append, names
        )
        found = found.noting(*skipped_notes(skipped))
        found = save_ranked(host.store(), found)
        host.store().watch(found.sound_key)
        file_under_graph(found, cls.hidden, cls.hidden.unique_id)
        remarks = remarks_on(found.prompt) + found.remarks
        jobs.show_status(" ".join(remarks) or f"Clips ranked: {len(found.ranked)}")
        return io.NodeOutput(wires.take_as_audio(found, found.best), found)
