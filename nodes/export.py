"""The node that writes takes to files."""

from pathlib import Path

import folder_paths
from comfy_api.latest import io

from ..score_audio import settings
from ..score_audio.errors import ScoreError
from ..score_audio.export.writer import export, subfolder
from ..score_audio.settings import Delivery
from ..score_audio.takes import Take, Takes
from . import host
from .wires import CATEGORY, TakesWire, limits

FORMATS = {
    "WAV 24-bit": "wav24",
    "WAV 16-bit": "wav16",
    "WAV float": "wav32f",
    "FLAC 24-bit": "flac24",
    "FLAC 16-bit": "flac16",
}
RATES = ["48000", "44100", "96000", "88200", "192000", "32000", "24000", "22050", "16000", "keep"]
CHOSEN, VARIATIONS, ALL = "pick or winner", "variations", "all takes"


def _select(takes: Takes, which: str) -> list[Take]:
    if which == CHOSEN:
        return [takes.chosen]
    if which == VARIATIONS:
        if not takes.variations:
            raise ScoreError("Audition Takes chooses the variations. Wire takes through it.")
        return list(takes.variations)
    if not takes.whole:
        raise ScoreError('Only the picked take was rebuilt. Press "Search again" in its panel.')
    return takes.usable


class ExportTakes(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="SCORE_ExportTakes",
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
                io.Combo.Input("format", list(FORMATS), tooltip="16-bit files are dithered."),
                io.Combo.Input("sample_rate", RATES, tooltip="In Hz. keep leaves the take's own."),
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
    def execute(
        cls,
        takes: Takes,
        which: str,
        folder: str,
        format: str,
        sample_rate: str,
        set_loudness: bool,
        lufs: float,
    ) -> io.NodeOutput:
        rate = None if sample_rate == "keep" else int(sample_rate)
        delivery = Delivery(FORMATS[format], rate, lufs if set_loudness else None)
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
