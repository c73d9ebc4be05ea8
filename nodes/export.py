"""The node that writes takes to files."""

import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import folder_paths
from comfy_api.latest import io

from ..score_audio.errors import ScoreError
from ..score_audio.export.ledger import export_once
from ..score_audio.export.metadata import Tags
from ..score_audio.export.names import subfolder
from ..score_audio.export.sets import as_a_set
from ..score_audio.export.writer import levels_of, shortfalls
from ..score_audio.runtime.files import require_writable
from ..score_audio.runtime.store import Store
from ..score_audio.settings import Delivery
from ..score_audio.takes.picks import Audition, Choice
from ..score_audio.takes.ranking import Ranking
from ..score_audio.takes.variations import shortage
from . import host, jobs, wires
from .delivery import NODE_ID, delivery_inputs, delivery_of
from .shelving import workflow_of
from .wires import CATEGORY, TakesWire

CHOSEN, VARIATIONS, ALL = "pick or winner", "variations", "all takes"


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


def save(
    chosen: Iterable[Choice],
    folder: str,
    delivery: Delivery,
    store: Store,
    workflows: dict[str | None, Tags] | None,
    coming: int = 1,
) -> tuple[list[dict[str, str]], str]:
    """Into the output folder. Gives the files as the host lists them, and a line for the user.

    Unless `workflows` is None, a take gets the workflow that made it: from there by its search, or
    else from the store.
    """
    root = Path(folder_paths.get_output_directory())
    require_writable(target := subfolder(root, folder))
    place = target.relative_to(root).parts
    saved = []
    for takes, take in chosen:
        tags: Tags = {}
        if workflows is not None:
            tags = workflows.get(takes.key) or workflow_of(store, takes.key or "")
        saved.append(export_once(takes, take, target, delivery, store, tags, coming))
    new = [path for path, is_new in saved if is_new]
    named = new or [path for path, _ in saved]
    told = f"{'Saved' if new else 'Already saved:'} {'/'.join(['output', *place, named[0].name])}"
    told += f" and {len(named) - 1} more" * (len(named) > 1)
    told += f". {len(saved) - len(new)} were there already" * (0 < len(new) < len(saved))
    about = {"subfolder": "/".join(place), "type": "output"}
    return [{"filename": path.name, **about} for path, _ in saved], f"{told}.{_levels(named)}"


def _levels(paths: list[Path]) -> str:
    if missed := shortfalls(paths):
        return f" {missed[0]}" + f" {len(missed) - 1} more fall short." * (len(missed) > 1)
    reached = levels_of(paths[0])
    return f" {reached['lufs']:.1f} LUFS, {reached['peak']:.1f} dBTP." if reached else ""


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
                *delivery_inputs("audio/SCORE"),
                io.Boolean.Input(
                    "embed_workflow",
                    default=False,
                    optional=True,
                    tooltip="Put the whole workflow, with its notes, into each FLAC. Anyone who "
                    "gets the file can read it.",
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
        embed_workflow: bool = False,
        **widgets: Any,
    ) -> io.NodeOutput:
        chosen = _select(heard := wires.as_audition(takes), which)

        def each() -> Iterator[Choice]:
            for done, choice in enumerate(chosen, 1):
                yield choice
                host.runtime().progress("Writing", done, len(chosen))

        delivery, short = delivery_of(**widgets), None
        if which == VARIATIONS:
            delivery = as_a_set(chosen[0].takes, [choice.take for choice in chosen], delivery)
            short = shortage(chosen[0].takes, len(chosen), heard.variation_count)
        workflows: dict[str | None, Tags] | None = None
        if embed_workflow:
            workflows = {heard.takes.key: host.workflow_tags(cls.hidden)}
        files, told = save(each(), folder, delivery, host.store(), workflows, len(chosen))
        jobs.show_status(f"{told} {short}" if short else told)
        return io.NodeOutput(ui={"audio": files})
