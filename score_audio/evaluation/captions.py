"""Caption lists as people save them, and the audio files that they name."""

import csv
import io
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path, PurePosixPath

from ..audio.reading import files_in, is_audio
from ..errors import ScoreError

MAX_BYTES = 64 * 2**20
_SEPARATORS = ",;\t|"
_ROWS_ABOVE_HEADER = 30
_VAGUE_HEADERS = ("description", "text")
_HEADERS = {
    "caption": ("caption", "captions", "caption1", "prompt", "prompts", *_VAGUE_HEADERS),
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


@dataclass(frozen=True)
class _Table:
    separator: str
    columns: dict[str, int]  # by role
    header: list[str]
    text: str
    skipped: int = 0  # rows down to the header

    @property
    def rows(self) -> Iterator[Row]:
        below = islice(_rows(self.text, self.separator), self.skipped, None)
        return (row for row in below if row[1] != self.header)  # joined files repeat theirs


def read_captions(path: Path, nth: int = 1) -> list[Caption]:
    """A CSV with a caption column, or one prompt a line. AudioCaps' gives each clip's nth."""
    text = _read_text(path)
    try:
        table = _with_header(text) or _files_then_captions(text)
        captions = (
            [_caption(row, table, path) for row in table.rows] if table else _lines(text, path)
        )
    except csv.Error as error:
        raise ScoreError(
            f'{path} is not valid CSV ({error}). Look for an unpaired " mark.'
        ) from None
    if table and "youtube" in table.columns:
        by_clip = defaultdict(list)
        for caption in captions:
            by_clip[caption.names[0]].append(caption)
        if any(len(choices) < nth for choices in by_clip.values()):
            raise ScoreError(f"Not every clip in {path} has {nth} captions. Choose an earlier one.")
        captions = [choices[nth - 1] for choices in by_clip.values()]
    if not captions:
        raise ScoreError(f"{path} has no captions.")
    return captions


def _read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ScoreError(f"{path} is larger than {MAX_BYTES >> 20} MB. Use fewer captions.")
        return re.sub(r"(?m)^```\w*$", "", path.read_text(encoding="utf-8-sig"))  # Markdown's fence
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


def _with_header(text: str) -> _Table | None:
    """By whichever separator and line name the most columns."""
    tables = []
    for separator in _SEPARATORS:
        for index, (_, cells) in enumerate(islice(_rows(text, separator), _ROWS_ABOVE_HEADER)):
            names = [re.sub(r"[\W_]", "", cell).lower() for cell in cells]
            columns = {
                role: names.index(name)
                for role, choices in _HEADERS.items()
                for name in reversed(choices)
                if name in names
            }
            if "caption" not in columns:
                continue
            # Alone and further down, such a word is more likely a prompt than a header.
            if index == 0 or len(columns) > 1 or names[columns["caption"]] not in _VAGUE_HEADERS:
                tables.append(_Table(separator, columns, cells, text, skipped=index + 1))
    return max(tables, key=lambda table: (len(table.columns), len(table.header)), default=None)


def _files_then_captions(text: str) -> _Table | None:
    for separator in _SEPARATORS:
        _, first = next(_rows(text, separator), (0, []))
        if len(first) >= 2 and is_audio(Path(first[0].strip())):
            return _Table(separator, {"file": 0, "caption": 1}, ["file", "caption"], text)
    return None


def _lines(text: str, path: Path) -> list[Caption]:
    lines = list(filter(None, map(_tidy, text.split("\n"))))
    for separator in _SEPARATORS:
        widths = {len(cells) for _, cells in _rows(text, separator)}
        # Prose has a space after its commas, and tables do not.
        if min(widths, default=0) > 1 and not (separator in ",;" and f"{separator} " in lines[0]):
            raise ScoreError(
                f"{path} looks like a table, but no header names its caption column. "
                'Start it with a line such as "file,caption".'
            )
    if lines and is_audio(Path(lines[-1])):
        raise ScoreError(f"{path} lists audio files but no captions. Add a caption column.")
    quoted = re.compile(r'"((?:[^"]|"")*)"')  # as a spreadsheet saves a cell that holds a comma
    return [
        Caption(cell[1].replace('""', '"') if (cell := quoted.fullmatch(line)) else line, ())
        for line in lines
    ]


def _tidy(text: str) -> str:
    return " ".join(text.split()).strip(f"{_SEPARATORS} ")


def _caption(row: Row, table: _Table, path: Path) -> Caption:
    (line, cells), columns, width = row, table.columns, len(table.header)
    if len(cells) > width:
        if columns["caption"] != width - 1:
            raise ScoreError(
                f"Line {line} of {path} has more columns than the header. "
                f"Put quotes around a caption that contains {table.separator!r}."
            )
        cells = [*cells[: width - 1], f"{table.separator} ".join(cells[width - 1 :])]  # unquoted
    cell = {role: cells[at].strip() if at < len(cells) else "" for role, at in columns.items()}
    swallowed = cell["caption"].split("\n")[1:]
    if len(swallowed) > 2 or any(is_audio(Path(s.split(table.separator)[0])) for s in swallowed):
        raise ScoreError(f'The caption that ends on line {line} of {path} has an unpaired " mark.')
    for role in ("caption", "file" if "file" in columns else "youtube"):
        if cell.get(role) == "":
            raise ScoreError(f"Line {line} of {path} has no {role}. Add it or drop the row.")
    return Caption(_tidy(cell["caption"]), _file_names(cell))


def _file_names(cell: dict[str, str]) -> tuple[str, ...]:
    if "youtube" not in cell or "file" in cell:
        return (cell["file"],) if "file" in cell else ()
    clip, start = cell["youtube"], cell.get("start", "").removesuffix(".0")
    stems = [f"{clip}_{start}", clip]  # as AudioCaps' various downloaders name them
    if start.isdecimal():
        end = int(start) + 10
        stems += [f"{clip}_{start}.000_{end}.000", f"{clip}_{int(start) * 1000}_{end * 1000}"]
    return *stems, *(f"Y{stem}" for stem in stems), cell.get("audiocap", clip)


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
    composed = unicodedata.normalize("NFKC", path)  # macOS's split accents, and no-break spaces
    return PurePosixPath(composed.replace("\\", "/").casefold()).parts


def find_audio(
    captions: list[Caption], folder: Path, report: Callable[[str], None]
) -> list[tuple[Path, str]]:
    """The captions that have a recording, each with it. The rest are counted and reported."""
    if not captions[0].names:
        raise ScoreError('The captions name no files. Give them a header such as "file,caption".')
    audio = AudioFolder(folder)
    files = [audio.find(caption) for caption in captions]
    missing = [c.names[0] for c, file in zip(captions, files, strict=True) if file is None]
    if len(missing) == len(captions):
        raise ScoreError(
            f'None of the captions\' audio is in {folder}; the first is "{missing[0]}". '
            "Point --audio at the folder that holds it."
        )
    if missing:
        examples = ", ".join(missing[:3]) + (", ..." if len(missing) > 3 else "")
        report(f"{len(missing)} of {len(captions)} clips are missing from {folder}: {examples}")
    return [(file, c.text) for c, file in zip(captions, files, strict=True) if file]
