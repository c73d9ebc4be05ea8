"""The node that makes a sound's takes one-shots or loops."""

from typing import Any

from comfy_api.latest import io

from ..score_audio import settings
from ..score_audio.diffusion.source import Sound
from ..score_audio.editing import shaped
from ..score_audio.export.delivery import fit_delivery
from ..score_audio.settings import FORMS, Bed, OneShot
from . import wires
from .delivery import deliveries_after
from .wires import CATEGORY, SoundWire, limits


def _kinds() -> list[io.DynamicCombo.Option]:
    def seconds(default: float, span: tuple[float, float], tooltip: str) -> io.Input:
        return io.Float.Input(
            "seconds", default=default, **limits(span), step=0.001, tooltip=tooltip
        )

    at_most = seconds(OneShot.seconds, settings.ONE_SHOT_SECONDS, "The longest that it may be.")
    length = seconds(Bed.seconds, settings.BED_SECONDS, "Its length. Time grows in proportion.")
    stereo = io.Boolean.Input("stereo", default=Bed.stereo, tooltip="Wide, and safe in mono.")
    return [
        io.DynamicCombo.Option(OneShot.kind, [at_most]),
        io.DynamicCombo.Option(Bed.kind, [length, stereo]),
    ]


class ShapeSound(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="SCORE_ShapeSound",
            display_name="Shape Sound",
            category=CATEGORY,
            description="Makes each take a trimmed one-shot, or a seamless loop of up to 120 s.",
            search_aliases=["one-shot", "trim audio", "ambience", "bed", "loop"],
            inputs=[
                wires.sound_input(),
                io.DynamicCombo.Input(
                    "kind",
                    _kinds(),
                    tooltip="A one-shot runs from its onset to the end of its tail. A loop repeats "
                    "with no seam, and holds its level and colour.",
                ),
            ],
            outputs=[
                SoundWire.Output("shaped", display_name="sound", tooltip="For SCORE Sampler.")
            ],
            hidden=[io.Hidden.unique_id, io.Hidden.prompt],
        )

    @classmethod
    def execute(cls, sound: Sound, kind: dict[str, Any]) -> io.NodeOutput:
        form = FORMS[kind.pop("kind")](**kind)
        for delivery in deliveries_after(cls.hidden.prompt, cls.hidden.unique_id):
            fit_delivery(delivery, None, 1, isinstance(form, Bed))
        return io.NodeOutput(shaped(sound, form))
