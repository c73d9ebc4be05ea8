"""Caption lists as people save them, and the audio files that they name."""

import csv
import io
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path, PurePosixPath

from .audio import files_in, is_audio
from .errors import ScoreError

MAX_BYTES = 64 * 2**20
_SEPARATORS = ",;\t|"
_ROWS_ABOVE_HEADER = 30
_HEADERS = {
    "caption": ("caption", "captions", "caption1", "prompt", "description", "text"),
    "file": ("file", "filename", "files", "path", "filepath", "audio", "audiofile", "audiopath"),
    "youtube": ("youtubeid",),
    "start": ("starttime",),
    "audiocap": ("audiocapid",),
}

Row = tuple[int, list[str]]  # line number, cells


@dataclass(frozen=True)
class Caption:
    text: str
    names: tuple[str, ...]  # that its audio file may go by


def read_captions(path: Path) -> list[Caption]:
    """A CSV of file and caption, or AudioCaps' own, of which each clip's first caption is used."""
    text = _read_text(path)
    try:
        separator, columns, width, rows = _find_table(text, path)
        captions = [_caption(row, columns, width, separator, path) for row in rows]
    except csv.Error as error:
        raise ScoreError(
            f'{path} is not valid CSV ({error}). Look for an unpaired " mark.'
        ) from None
    if "youtube" in columns:
        by_clip: dict[str, Caption] = {}
        for caption in captions:
            by_clip.setdefault(caption.names[0], caption)
        captions = list(by_clip.values())
    if not captions:
        raise ScoreError(f"{path} has a header but no captions.")
    return captions


def _read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ScoreError(f"{path} is larger than {MAX_BYTES >> 20} MB. Use fewer captions.")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ScoreError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8".') from None
    except OSError as error:
        raise ScoreError(f"{path} cannot be read: {error.strerror}.") from None


def _rows(text: str, separator: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    for cells in reader:
        while cells and not cells[-1].strip():
            cells.pop()
        if cells:
            yield reader.line_num, cells


def _find_table(text: str, path: Path) -> tuple[str, dict[str, int], int, Iterator[Row]]:
    """The separator, each role's column, the number of columns, and the rows of data."""
    for separator in _SEPARATORS:
        for index, (_, cells) in enumerate(islice(_rows(text, separator), _ROWS_ABOVE_HEADER)):
            names = [re.sub(r"[\W_]", "", cell).lower() for cell in cells]
            columns = {
                role: names.index(name)
                for role, choices in _HEADERS.items()
                for name in reversed(choices)
                if name in names
            }
            if "caption" in columns and ("file" in columns or "youtube" in columns):
                rows = islice(_rows(text, separator), index + 1, None)
                return separator, columns, len(cells), (row for row in rows if row[1] != cells)
    for separator in _SEPARATORS:  # no header: a file name, then its caption
        first = next(_rows(text, separator), (0, []))[1]
        if len(first) >= 2 and is_audio(Path(first[0].strip())):
            return separator, {"file": 0, "caption": 1}, 2, _rows(text, separator)
    raise ScoreError(
        f'{path} has no header that names its columns. Start it with the line "file,caption", '
        "or use AudioCaps' own CSV."
    )


def _caption(row: Row, columns: dict[str, int], width: int, separator: str, path: Path) -> Caption:
    line, cells = row
    if len(cells) > width:
        if columns["caption"] != width - 1:
            raise ScoreError(
                f"Line {line} of {path} has more columns than the header. "
                f"Put quotes around a caption that contains {separator!r}."
            )
        cells = [*cells[: width - 1], f"{separator} ".join(cells[width - 1 :])]  # typed unquoted
    cell = {role: cells[at].strip() if at < len(cells) else "" for role, at in columns.items()}
    if "\n" in cell["caption"] and is_audio(
        Path(cell["caption"].split("\n")[1].split(separator)[0])
    ):
        raise ScoreError(f'The caption that ends on line {line} of {path} has an unpaired " mark.')
    name = cell.get("file") or cell.get("youtube")
    if not name or not cell["caption"]:
        raise ScoreError(
            f"Line {line} of {path} has no {'caption' if name else 'file'}. Fill it in or remove it."
        )
    names = [name]
    if not cell.get("file"):
        start = cell.get("start", "")
        stems = [f"{name}_{start}", name]
        if start.isdecimal():
            end = int(start) + 10
            stems += [f"{name}_{start}.000_{end}.000", f"{name}_{int(start) * 1000}_{end * 1000}"]
        names = [*stems, *(f"Y{stem}" for stem in stems), cell.get("audiocap", name)]
    return Caption(" ".join(cell["caption"].split()), tuple(names))


class AudioFolder:
    """Finds a caption's file in any letter case, with either slash, with or without its suffix."""

    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            raise ScoreError(f"There is no folder at {folder}. Give the one that holds the audio.")
        self._by_path: dict[tuple[str, ...], list[Path]] = defaultdict(list)
        self._by_ending: dict[tuple[str, ...], list[Path]] = defaultdict(list)
        for file in filter(is_audio, files_in(folder)):
            relative = file.relative_to(folder)
            for parts in map(_parts, (str(relative), str(relative.with_suffix("")))):
                self._by_path[parts].append(file)
                for start in range(len(parts)):
                    self._by_ending[parts[start:]].append(file)

    def find(self, caption: Caption) -> Path | None:
        """One path must end with the other: "wind/1.wav" is never taken for "rain/1.wav"."""
        for name in caption.names:
            parts = _parts(name)
            shorter = [self._by_path.get(parts[start:]) for start in range(1, len(parts))]
            matches = [self._by_path.get(parts), self._by_ending.get(parts), *shorter]
            if not (files := next(filter(None, matches), None)):
                continue
            files = [file for file in files if name.endswith((file.name, file.stem))] or files
            if len(files) > 1:
                raise ScoreError(
                    f'"{name}" could be {files[0]} or {files[1]}. Give its whole path in the list.'
                )
            return files[0]
        return None


def _parts(path: str) -> tuple[str, ...]:
    composed = unicodedata.normalize("NFC", path)  # macOS stores accents apart from their letters
    return PurePosixPath(composed.replace("\\", "/").casefold()).parts
