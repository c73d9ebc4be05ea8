"""The node that loads a user's files with their names and metadata."""

from pathlib import Path, PureWindowsPath

import folder_paths
from comfy_api.latest import io

from ..score_audio.audio.reading import is_audio, read_audio
from ..score_audio.errors import ScoreError
from ..score_audio.export.metadata import record_in
from ..score_audio.export.revisions import as_revision
from ..score_audio.models import named_model
from ..score_audio.runtime.keys import digest, stamp
from ..score_audio.takes.imported import find_files
from . import jobs, wires
from .wires import CATEGORY

NOTHING = "(choose a file or folder)"


def _choices() -> list[str]:
    """Folders, then files. Not every depth, since a library may be linked in."""
    root = Path(folder_paths.get_input_directory())
    found = (file for depth in ("*", "*/*", "*/*/*") for file in root.glob(depth))
    files = [file.relative_to(root) for file in found if is_audio(file)]
    files = [file for file in files if not any(part[0] == "." for part in file.parts)]
    folders = {f"{folder.as_posix()}/" for file in files for folder in file.parents[:-1]}
    return [*sorted(folders), *sorted(file.as_posix() for file in files if len(file.parts) <= 2)]


def located(chosen: str | None) -> Path:
    if not chosen or chosen == NOTHING:
        raise ScoreError("No file is chosen. Upload one, or choose a file or folder from the list.")
    path = PureWindowsPath(chosen)  # which reads both kinds of slash, and drives
    if path.anchor or ".." in path.parts:
        raise ScoreError(f'"{chosen}" is outside ComfyUI\'s input folder. Put or link it there.')
    if not (found := Path(folder_paths.get_input_directory(), *path.parts)).exists():
        raise ScoreError(f'The input folder has no "{chosen}". Upload it, or choose another.')
    return found


def files_chosen(chosen: object) -> list[Path]:
    """Empty if it is no file or folder to load."""
    try:
        return find_files([located(str(chosen))], lambda _: None)
    except ScoreError:
        return []


class LoadRecordings(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="SCORE_LoadRecordings",
            display_name="Load Recordings",
            category=CATEGORY,
            description="Loads a file or a folder, so that exports keep its name and metadata.",
            search_aliases=["load audio", "load folder", "open wav"],
            inputs=[
                io.Combo.Input(
                    "path",
                    [NOTHING, *_choices()],
                    tooltip="An audio or video file in ComfyUI's input folder, or a folder there.",
                )
            ],
            outputs=[
                io.Audio.Output(is_output_list=True, tooltip="For Edit Sound or Rank Audio."),
                io.String.Output(
                    display_name="prompt",
                    tooltip="Of a file that SCORE made, for Describe Sound. Otherwise it is empty.",
                ),
            ],
        )

    @classmethod
    def validate_inputs(cls, path: str | None) -> bool | str:
        return wires.problem_with(located, path)

    @classmethod
    def fingerprint_inputs(cls, path: str | None) -> str:
        return digest([stamp(file) for file in files_chosen(path)])

    @classmethod
    def execute(cls, path: str) -> io.NodeOutput:
        if (found := located(path)).is_dir():
            others: list[str] = []
            files = find_files([found], others.append)
            jobs.show_status(f"{len(files)} audio files, and {len(others)} others left out")
            return io.NodeOutput([wires.Unread(file) for file in files], "")
        clip = read_audio(found)
        channels = ", ".join(f"{n} {name}".strip() for n, name in enumerate(clip.speakers, 1))
        told = f"{clip.seconds:.3f} s at {clip.sample_rate} Hz. Channels: {channels}"
        made = as_revision(record_in(clip.origin), {})
        jobs.show_status(
            told + (f". Made with {named_model(made['model']).title}" if "model" in made else "")
        )
        return io.NodeOutput([wires.as_audio(clip)], made.get("prompt", ""))
