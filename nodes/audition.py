"""The node behind the audition panel."""

from comfy_api.latest import io

from ..score_audio import settings
from ..score_audio.export.sets import levelled_clips
from ..score_audio.takes.feedback import parse_feedback
from ..score_audio.takes.picks import Audition, Pick, audition
from ..score_audio.takes.ranking import Ranking
from ..score_audio.takes.variations import shortage
from . import host, jobs, panel, wires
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
                io.String.Input(
                    "ear",
                    default="",
                    socketless=True,
                    optional=True,
                    tooltip="Your thumbs, and the takes that you asked more of. The panel fills "
                    "this in.",
                ),
            ],
            outputs=[
                io.Audio.Output(display_name="audio", tooltip="Your pick, or else the winner."),
                io.Audio.Output(
                    "variation_list",
                    display_name="variations",
                    is_output_list=True,
                    tooltip="That take, then good takes unrelated to it, all at one loudness.",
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
    def execute(
        cls, takes: Ranking | Audition, variations: int, pick: str, ear: str = ""
    ) -> io.NodeOutput:
        given, said = wires.as_audition(takes), parse_feedback(ear)
        judged = given.judged or given.takes
        heard = audition(judged, Pick.parse(pick), host.store(), variations).by_ear(said)
        found, chosen = heard.chosen.takes, [choice.take for choice in heard.variations]
        audio = wires.take_as_audio(*heard.chosen)
        as_set = [wires.as_audio(clip) for clip in levelled_clips(found, chosen)]
        as_set = as_set or [audio, *(wires.take_as_audio(found, take) for take in chosen[1:])]
        if note := shortage(found, len(chosen), variations):
            jobs.show_status(note)
        picked = heard.picked and [heard.picked.takes.key, str(heard.picked.take.id)]
        shown = panel.describe(judged) | {"picked": picked, "isPickLost": heard.is_pick_lost}
        return io.NodeOutput(audio, as_set, heard, ui={"score_takes": [shown]})
