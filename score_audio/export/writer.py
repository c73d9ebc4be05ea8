"""Write takes into a folder, never over another file."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import chain, count
from pathlib import Path

from pathvalidate import is_valid_filename

from ..audio.clip import Spliced
from ..errors import ScoreError
from ..runtime.files import Content, write_new
from ..settings import Delivery
from ..takes.ranking import Ranking
from ..takes.take import Scored
from .containers import write_audio
from .delivery import fit_delivery
from .mastering import master
from .metadata import Record, Tags
from .record import take_record

_STEM_BYTES, _OWN_STEM_BYTES = 60, 240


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
    return _cut(words, _STEM_BYTES).rstrip("-") or "sound"


def _cut(text: str, size: int) -> str:
    return text.encode(errors="replace")[:size].decode(errors="ignore")


def _free_names(folder: Path, stem: str, extension: str) -> Iterator[str]:
    """Numbers go on from the highest, so a later export never fills a gap among earlier ones."""
    pattern = re.compile(rf"{re.escape(stem)}_(\d+)\.\w+", re.IGNORECASE)
    used = [int(match[1]) for file in folder.iterdir() if (match := pattern.fullmatch(file.name))]
    yield from (f"{stem}_{n:02}.{extension}" for n in count(max(used, default=0) + 1))


def file_content(
    audio: Spliced, record: Record, scratch: Path, fitted: Delivery, tags: Tags | None = None
) -> Content:
    mastered, record = master(audio, fitted), record | {"delivery": asdict(fitted)}
    return lambda file: write_audio(file, mastered, fitted, record, scratch, tags)


def write_take(
    audio: Spliced, record: Record, folder: Path, delivery: Delivery, tags: Tags | None = None
) -> Path:
    """Under the name of the user's own file, or else one made from the prompt."""
    clip = audio.clip
    delivery = fit_delivery(delivery, clip.origin, len(clip.samples), clip.loops)
    own = clip.origin and clip.origin.stem
    stem = _cut(own, _OWN_STEM_BYTES) if own else stem_for(record["prompt"])
    names = _free_names(folder, stem, delivery.container)
    if own and record["recipe"] is None:  # it was only ranked
        names = chain([f"{stem}.{delivery.container}"], names)
    return write_new(folder, names, file_content(audio, record, folder, delivery, tags))


def export(
    takes: Ranking,
    chosen: Sequence[Scored],
    folder: Path,
    delivery: Delivery,
    tags: Tags | None = None,
) -> Iterator[Path]:
    for take in chosen:
        audio = takes.media.spliced(take, takes.matched)
        yield write_take(audio, take_record(takes, take), folder, delivery, tags)
