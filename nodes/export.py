"""The node that writes takes to files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import folder_paths
from comfy_api.latest import io

from ..score_audio import settings
from ..score_audio.errors import ScoreError
from ..score_audio.export.writer import export, subfolder
from ..score_audio.settings import AUTO, Delivery
from ..score_audio.takes.ranking import Ranking
from ..score_audio.takes.take import Scored
from . import host, wires
from .wires import CATEGORY, TakesWire, limits

NODE_ID = "SCORE_ExportTakes"
FORMATS = {
    AUTO: AUTO,
    "WAV 24-bit": "wav24",
    "WAV 16-bit": "wav16",
    "WAV float": "wav32f",
    "FLAC 24-bit": "flac24",
    "FLAC 16-bit": "flac16",
}
RATES = [
    AUTO,
    "48000",
    "44100",
    "96000",
    "88200",
    "192000",
    "32000",
    "24000",
    "22050",
    "16000",
    "keep",
]
CHOSEN, VARIATIONS, ALL = "pick or winner", "variations", "all takes"


def _delivery(format: str, sample_rate: str, lufs: float | None = None) -> Delivery:
    if sample_rate == AUTO:
        return Delivery(FORMATS[format], AUTO, lufs)
    return Delivery(FORMATS[format], None if sample_rate == "keep" else int(sample_rate), lufs)


def deliveries_after(graph: dict[str, Any], sound: str) -> Iterator[Delivery]:
    """What Export Takes will be asked to make of that node's takes, as far as widgets say."""
    for node in graph.values():
        format, rate = (node["inputs"].get(name) for name in ("format", "sample_rate"))
        if node["class_type"] != NODE_ID or format not in list(FORMATS) or rate not in RATES:
            continue
        while isinstance(wire := node["inputs"].get("takes"), list):
            node = graph[wire[0]]
        if node["inputs"].get("sound") == [sound, 0]:
            yield _delivery(format, rate)


def _select(takes: Ranking, which: str) -> list[Scored]:
    if which == CHOSEN:
        return [takes.chosen]
    if which == VARIATIONS:
        if not takes.variations:
            raise ScoreError("Audition Takes chooses the variations. Wire takes through it.")
        return list(takes.variations)
    return takes.usable


class ExportTakes(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id=NODE_ID,
            display_name="Export Takes",
            category=CATEGORY,
            description="Saves takes as WAV or FLAC, with their prompt, scores and recipe inside.",
            search_aliases=["save wav"],
            inputs=[
                TakesWire.Input("takes", tooltip="From Audition Takes, to honour its pick."),
                io.Combo.Input(
                    "which",
                    [CHOSEN, VARIATIONS, ALL],
                    tooltip="One take, the variations that Audition Takes chose, or every take, "
                    "best first.",
                ),
                io.String.Input(
                    "folder",
                    default="audio/SCORE",
                    tooltip="Inside ComfyUI's output folder. Files are never overwritten.",
                ),
                io.Combo.Input(
                    "format",
                    list(FORMATS),
                    tooltip="auto is your own file's format, and WAV 24-bit for new takes.",
                ),
                io.Combo.Input(
                    "sample_rate",
                    RATES,
                    tooltip="auto is your own file's rate, and 48000 for new takes. keep leaves "
                    "those at the model's.",
                ),
                io.Boolean.Input(
                    "set_loudness",
                    default=False,
                    tooltip="Bring each file to the loudness below. True peaks always stay under "
                    "-1 dBTP, so a spiky sound may end up quieter.",
                ),
                io.Float.Input(
                    "lufs",
                    default=-23.0,
                    **limits(settings.EXPORT_LUFS),
                    step=0.5,
                    tooltip="The loudness to set: -23 for broadcast, about -16 for games and web.",
                ),
            ],
            is_output_node=True,
        )

    @classmethod
    def validate_inputs(cls, folder: str | None) -> bool | str:
        return wires.problem_with(lambda typed: subfolder(Path(), typed), folder)

    @classmethod
    def execute(
        cls,
        takes: Ranking,
        which: str,
        folder: str,
        format: str,
        sample_rate: str,
        set_loudness: bool,
        lufs: float,
    ) -> io.NodeOutput:
        delivery = _delivery(format, sample_rate, lufs if set_loudness else None)
        root = Path(folder_paths.get_output_directory())
        target, chosen = subfolder(root, folder), _select(takes, which)
        place = "/".join(target.relative_to(root).parts)
        saved = []
        for path in export(takes, chosen, target, delivery):
            saved.append({"filename": path.name, "subfolder": place, "type": "output"})
            host.runtime().progress("Writing", len(saved), len(chosen))
        more = f" and {len(saved) - 1} more" if len(saved) > 1 else ""
        host.show_status(f"Saved {saved[0]['filename']}{more}")
        return io.NodeOutput(ui={"audio": saved})
