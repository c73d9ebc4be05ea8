"""The node that turns a sound and a recording into a sound whose takes are edits."""

from typing import Any

from comfy_api.latest import io

from ..score_audio import settings
from ..score_audio.diffusion.source import Sound
from ..score_audio.editing import edited
from ..score_audio.export.delivery import fit_delivery
from ..score_audio.settings import EDITS, Extend, Loop, Replace, Vary
from . import wires
from .delivery import deliveries_after
from .wires import CATEGORY, Audio, SoundWire, limits

_NO_LEVEL = 0


def _time(name: str, default: float, span: tuple[float, float], tooltip: str) -> io.Input:
    return io.Float.Input(name, default=default, **limits(span), step=0.001, tooltip=tooltip)


def _modes() -> list[io.DynamicCombo.Option]:
    anywhere = (0, settings.MAX_SECONDS)
    strength = io.Float.Input(
        "strength",
        default=Vary.strength,
        **limits(settings.SHARE),
        step=0.01,
        display_mode=io.NumberDisplay.slider,
        tooltip="From a near copy at 0 to a new take at 1.",
    )
    inputs = {
        Replace.mode: [
            _time(
                "start", Replace.start, anywhere, "Where the part to replace starts, in seconds."
            ),
            _time("end", Replace.end, anywhere, "Where it ends, in seconds."),
            io.Boolean.Input(
                "old_level",
                default=Replace.old_level,
                tooltip="Off matches the surroundings, as a repair should. On is as loud as what "
                "was there, for a sound that stands out.",
            ),
            io.Float.Input(
                "level",
                display_name=f"level ({_NO_LEVEL} = off)",
                default=_NO_LEVEL,
                min=settings.PATCH_LEVEL[0],
                max=_NO_LEVEL,
                step=1,
                optional=True,
                tooltip="For a sound that stands out: the region's RMS in dBFS, such as -20. "
                "0 leaves this off.",
            ),
            io.String.Input(
                "channels",
                default=Replace.channels,
                optional=True,
                tooltip="Only these, by number or speaker, such as 1, 2 or L, LFE. Empty is all.",
            ),
        ],
        Extend.mode: [_time("seconds", Extend.seconds, anywhere, "How much to add at the end.")],
        Vary.mode: [strength],
        Loop.mode: [
            _time(
                "join", Loop.join, settings.JOIN, "Seconds to remake where the end meets the start."
            )
        ],
    }
    return [io.DynamicCombo.Option(mode, own) for mode, own in inputs.items()]


class EditSound(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="SCORE_EditSound",
            display_name="Edit Sound",
            category=CATEGORY,
            description="Makes the search find the best repair, extension, variation or loop.",
            search_aliases=["inpaint audio", "extend audio", "loop audio", "audio to audio"],
            inputs=[
                wires.sound_input(),
                io.Audio.Input("source", tooltip="From Load Recordings, or Audition Takes."),
                io.DynamicCombo.Input(
                    "mode",
                    _modes(),
                    tooltip="replace remakes a region, extend adds to the end, vary makes more "
                    "like it, and loop remakes the join so that it repeats.",
                ),
            ],
            outputs=[SoundWire.Output("edit", display_name="sound", tooltip="For SCORE Sampler.")],
            hidden=[io.Hidden.unique_id, io.Hidden.prompt],
        )

    @classmethod
    def execute(
        cls, sound: Sound, source: Audio | wires.Unread | None, mode: dict[str, Any]
    ) -> io.NodeOutput:
        clip, name = wires.one_clip(source, "Edit Sound", "source")
        if mode.get("level") == _NO_LEVEL:
            del mode["level"]
        edit = EDITS[mode.pop("mode")](**{k: v for k, v in mode.items() if v is not None})
        for delivery in deliveries_after(cls.hidden.prompt, cls.hidden.unique_id):
            fit_delivery(delivery, clip.origin, len(clip.samples), isinstance(edit, Loop))
        sound = edited(sound, clip, edit, name)
        return io.NodeOutput(sound)
