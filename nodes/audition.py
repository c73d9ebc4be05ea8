"""The node behind the audition panel."""

from typing import Any

from comfy_api.latest import io
from comfy_execution.graph_utils import GraphBuilder

from ..score_audio import settings
from ..score_audio.picks import Pick, with_pick, with_variations
from ..score_audio.takes import Takes
from . import panel, wires
from .signatures import signature
from .wires import CATEGORY, TakesWire, limits

NODE_ID = "SCORE_AuditionTakes"


class AuditionTakes(io.ComfyNode):
    """While a take is picked, a new α must not start a new search.

    So `takes` is lazy. If nothing but α has changed since the pick, this node leaves the sampler
    alone and expands into a copy of it that only recalls the picked take.
    """

    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id=NODE_ID,
            display_name="Audition Takes",
            category=CATEGORY,
            description="Shows every take, one click from playing, re-ranked as α moves.",
            inputs=[
                TakesWire.Input("takes", lazy=True, tooltip="From SCORE Sampler or Rank Audio."),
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
            hidden=[io.Hidden.unique_id, io.Hidden.dynprompt],
            is_output_node=True,
            enable_expand=True,
        )

    @classmethod
    def _sampler(cls) -> tuple[dict[str, Any], str] | tuple[None, None]:
        """The inputs and signature of the SCORE Sampler wired straight into this node."""
        graph = cls.hidden.dynprompt
        source = graph.get_node(cls.hidden.unique_id)["inputs"]["takes"][0]
        if (node := graph.get_node(source))["class_type"] != "SCORE_Sampler":
            return None, None
        return node["inputs"], signature(graph, source)

    @classmethod
    def check_lazy_status(cls, takes: Takes | None, variations: int, pick: str) -> list[str]:
        picked, (inputs, search) = Pick.parse(pick), cls._sampler()
        holds = picked and inputs and picked.search == search and "held" not in inputs
        return [] if holds else ["takes"]

    @classmethod
    def execute(cls, takes: Takes | None, variations: int, pick: str) -> io.NodeOutput:
        picked, (inputs, search) = Pick.parse(pick), cls._sampler()
        if picked and inputs and takes is None:
            graph = GraphBuilder()
            held = {"take": picked.take, "sound": picked.sound, "alone": variations == 1}
            sampler = graph.node("SCORE_Sampler", **inputs, held=held)
            audition = graph.node(NODE_ID, takes=sampler.out(2), variations=variations, pick=pick)
            return io.NodeOutput(*map(audition.out, range(3)), expand=graph.finalize())
        if takes is None:
            raise ValueError("Audition Takes got no takes. Wire in SCORE Sampler or Rank Audio.")
        takes = with_variations(with_pick(takes, picked), variations)
        shown = panel.describe(takes, picked, search)
        audio = [wires.take_as_audio(takes, take) for take in takes.variations]
        # The host unpacks a list once more on its way out of an expansion.
        listed = [audio] if inputs and "held" in inputs else audio
        return io.NodeOutput(audio[0], listed, takes, ui={"score_takes": [shown]})
