"""The node that writes takes to files."""

import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import folder_paths
from comfy_api.latest import io

from ..score_audio import settings
from ..score_audio.errors import ScoreError
from ..score_audio.export.ledger import export_once
from ..score_audio.export.metadata import Tags
from ..score_audio.export.writer import subfolder
from ..score_audio.runtime.files import require_writable
from ..score_audio.runtime.store import Store
from ..score_audio.settings import AUTO, Delivery
from ..score_audio.takes.picks import Audition, Choice
from ..score_audio.takes.ranking import Ranking
from . import host, jobs, wires
from .shelving import workflow_of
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


def _select(heard: Audition, which: str) -> list[Choice]:
    if which == ALL:
        return [Choice(heard.takes, take) for take in heard.takes.usable]
    if heard.is_pick_lost:
        raise ScoreError(
            "Your pick is not among these takes, nor in the store, so nothing was saved. "
            "Pick again, or clear the pick to save the winner."
        )
    if which == CHOSEN:
        return [heard.chosen]
    if not heard.variation_count:
        raise ScoreError("Audition Takes chooses the variations. Wire takes through it.")
    return heard.variations


def delivery_of(format: str, sample_rate: str, set_loudness: bool, lufs: float) -> Delivery:
    """From the node's widgets."""
    if format not in FORMATS or sample_rate not in RATES:
        raise ScoreError("Choose a format and a sample rate on Export Takes.")
    return _delivery(format, sample_rate, lufs if set_loudness else None)


def save(
    chosen: Iterable[Choice],
    folder: str,
    delivery: Delivery,
    store: Store,
    workflows: dict[str | None, Tags],
) -> tuple[list[dict[str, str]], str]:
    """Into the output folder. Gives the files as the host lists them, and a line for the user.

    A take gets the workflow that made it: from `workflows` by its search, or else from the store.
    """
    root = Path(folder_paths.get_output_directory())
    require_writable(target := subfolder(root, folder))
    place = target.relative_to(root).parts
    saved = []
    for takes, take in chosen:
        tags = workflows.get(takes.key) or workflow_of(store, takes.key or "")
        saved.append(export_once(takes, take, target, delivery, store, tags))
    new = [path for path, is_new in saved if is_new]
    named = new or [path for path, _ in saved]
    told = f"{'Saved' if new else 'Already saved:'} {'/'.join(['output', *place, named[0].name])}"
    told += f" and {len(named) - 1} more" * (len(named) > 1)
    told += f". {len(saved) - len(new)} were there already" * (0 < len(new) < len(saved))
    about = {"subfolder": "/".join(place), "type": "output"}
    return [{"filename": path.name, **about} for path, _ in saved], f"{told}."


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
            hidden=wires.WHOLE_JOB,
            is_output_node=True,
        )

    @classmethod
    def fingerprint_inputs(cls, **_: Any) -> str:
        """It always runs, because only a look at the folder tells whether a file is still there."""
        return uuid.uuid4().hex

    @classmethod
    def validate_inputs(cls, folder: str | None) -> bool | str:
        return wires.problem_with(lambda typed: subfolder(Path(), typed), folder)

    @classmethod
    def execute(
        cls,
        takes: Ranking | Audition,
        which: str,
        folder: str,
        format: str,
        sample_rate: str,
        set_loudness: bool,
        lufs: float,
    ) -> io.NodeOutput:
        chosen = _select(heard := wires.as_audition(takes), which)

        def each() -> Iterator[Choice]:
            for done, choice in enumerate(chosen, 1):
                yield choice
                host.runtime().progress("Writing", done, len(chosen))

        delivery = delivery_of(format, sample_rate, set_loudness, lufs)
        this_workflow: dict[str | None, Tags] = {heard.takes.key: host.workflow_tags(cls.hidden)}
        files, told = save(each(), folder, delivery, host.store(), this_workflow)
        jobs.show_status(told)
        return io.NodeOutput(ui={"audio": files})
