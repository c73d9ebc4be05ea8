"""The node behind the audition panel."""

from comfy_api.latest import io

from ..score_audio import settings
from ..score_audio.takes.picks import Pick, with_pick
from ..score_audio.takes.ranking import Ranking
from ..score_audio.takes.variations import with_variations
from . import panel, wires
from .wires import CATEGORY, TakesWire, limits


class AuditionTakes(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="SCORE_AuditionTakes",
            display_name="Audition Takes",
            category=CATEGORY,
            description="Shows every take, one click from playing, re-ranked as α moves.",
            inputs=[
                TakesWire.Input("takes", tooltip="From SCORE Sampler or Rank Audio."),
                io.Int.Input(
                    "variations",
                    default=1,
                    **limits(settings.VARIATIONS),
                    tooltip="How many good takes that differ from one another to choose, for a "
                    "game's round robin.",
                ),
                io.String.Input(
                    "pick",
                    default="",
                    socketless=True,
                    tooltip="The picked take. The panel fills this in.",
                ),
            ],
            outputs=[
                io.Audio.Output(display_name="audio", tooltip="Your pick, or else the winner."),
                io.Audio.Output(
                    "variation_list",
                    display_name="variations",
                    is_output_list=True,
                    tooltip="That take, then the good takes that differ most from it.",
                ),
                TakesWire.Output(
                    "chosen", display_name="takes", tooltip="With your choice, for Export Takes."
                ),
            ],
            is_output_node=True,
        )

    @classmethod
    def validate_inputs(cls, pick: str | None) -> bool | str:
        return wires.problem_with(Pick.parse, pick)

    @classmethod
    def execute(cls, takes: Ranking, variations: int, pick: str) -> io.NodeOutput:
        picked = Pick.parse(pick)
        takes = with_variations(with_pick(takes, picked), variations)
        shown = panel.describe(takes, picked)
        audio = [wires.take_as_audio(takes, take) for take in takes.variations]
        return io.NodeOutput(audio[0], audio, takes, ui={"score_takes": [shown]})
