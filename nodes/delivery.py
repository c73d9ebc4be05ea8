"""The widgets that say how files are written, and the Delivery that they stand for."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from comfy_api.latest import io

from ..score_audio import settings
from ..score_audio.errors import ScoreError
from ..score_audio.settings import AUTO, Delivery
from .wires import limits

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


def delivery_of(
    format: str, sample_rate: str, set_loudness: bool, lufs: float, peak: float = 0, **others: Any
) -> Delivery:
    """From the widgets of `delivery_inputs`, but for the folder."""
    if format not in FORMATS or sample_rate not in RATES:
        raise ScoreError("Choose a format and a sample rate on Export Takes.")
    delivery = _delivery(format, sample_rate, lufs if set_loudness else None)
    return replace(delivery, peak=peak or None, **others)


def _label(name: str, tooltip: str) -> io.Input:
    return io.String.Input(name, default="", optional=True, tooltip=tooltip)


def delivery_inputs(folder: str, without: Sequence[str] = ()) -> list[io.Input]:
    inputs = [
        io.String.Input(
            "folder",
            default=folder,
            tooltip="In ComfyUI's output folder. Nothing is overwritten or saved twice.",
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
            tooltip="Bring each file to the loudness below. True peaks stay under the ceiling, "
            "so a spiky sound may end up quieter. The node then says so.",
        ),
        io.Float.Input(
            "lufs",
            default=-23.0,
            **limits(settings.EXPORT_LUFS),
            step=0.5,
            tooltip="The loudness to set: -23 for broadcast, about -16 for games and web.",
        ),
        io.Boolean.Input(
            "momentary",
            default=False,
            optional=True,
            tooltip="That loudness is of the loudest 400 ms, which suits short sounds.",
        ),
        io.Boolean.Input(
            "limit",
            default=False,
            optional=True,
            tooltip="Limit true peaks, so that a spiky sound reaches that loudness too.",
        ),
        io.Float.Input(
            "peak",
            display_name="peak (0 = off)",
            default=0,
            **limits(settings.EXPORT_PEAK),
            step=0.1,
            optional=True,
            tooltip="The true peak to set, in dBTP. With a loudness, the ceiling in place of -1.",
        ),
        _label("name", "Of the files. Empty names them from the prompt, or after your own file."),
        _label("pattern", "Of file names: ucs, or such as {category}-{name}-{number}."),
        _label("category", "UCS's CatID, such as ANMLDog, for names and tags."),
        _label("creator", "UCS's CreatorID, for names and tags."),
        _label("source_id", "UCS's SourceID: the project or library."),
    ]
    return [each for each in inputs if each.id not in without]
