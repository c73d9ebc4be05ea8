"""Write takes into a folder, under names made from their prompt."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any

from pathvalidate import is_valid_filename

from ..audio import Clip
from ..errors import ScoreError
from ..files import require_writable, write_new
from ..settings import Delivery
from ..takes import Take, Takes
from .containers import container, encode
from .mastering import master
from .record import take_record

_STEM_BYTES = 60


def subfolder(root: Path, typed: str) -> Path:
    """A folder below `root`, from a relative path that is valid on every system."""
    parts = [part.strip() for part in re.split(r"[/\\]", typed) if part.strip() not in ("", ".")]
    valid = all(part != ".." and is_valid_filename(part, platform="universal") for part in parts)
    if not valid or typed.lstrip().startswith(("/", "\\")):
        raise ScoreError(
            f'"{typed}" is not a folder inside the output folder. '
            'Use a name such as "audio/footsteps", without .. or any of <>:"|?*'
        )
    return root.joinpath(*parts)


def stem_for(prompt: str) -> str:
    words = "-".join(re.findall(r"[^\W_]+", prompt.lower()))
    return words.encode()[:_STEM_BYTES].decode(errors="ignore").rstrip("-") or "sound"


def _free_names(folder: Path, stem: str, extension: str) -> Iterator[str]:
    """Numbers go on from the highest, so a later export never fills a gap among earlier ones."""
    pattern = re.compile(rf"{re.escape(stem)}_(\d+)\.\w+", re.IGNORECASE)
    used = [int(match[1]) for file in folder.iterdir() if (match := pattern.fullmatch(file.name))]
    return (f"{stem}_{number:02}.{extension}" for number in count(max(used, default=0) + 1))


def write_clips(
    clips: Iterable[tuple[Clip, dict[str, Any]]], prompt: str, folder: Path, delivery: Delivery
) -> Iterator[Path]:
    """Write each clip with its record."""
    require_writable(folder)
    names = _free_names(folder, stem_for(prompt), container(delivery.encoding))
    for clip, record in clips:
        if clip.loops:
            delivery.require_loop_points()
        yield write_new(folder, names, encode(master(clip, delivery), delivery.encoding, record))


def export(
    takes: Takes, chosen: Sequence[Take], folder: Path, delivery: Delivery
) -> Iterator[Path]:
    clips = ((takes.audio(take), take_record(takes, take, delivery)) for take in chosen)
    return write_clips(clips, takes.prompt, folder, delivery)
