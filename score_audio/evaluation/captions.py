"""Caption lists: a table, or one prompt a line."""

import re
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from ..audio.reading import is_audio
from ..errors import ScoreError
from ..runtime.sheets import SEPARATORS, Row, Table, heading_key, read_tables, with_headers

_VAGUE_HEADERS = ("description", "text")
_HEADERS = {
    "caption": ("caption", "captions", "caption1", "prompt", "prompts", *_VAGUE_HEADERS),
    "file": ("file", "filename", "files", "path", "filepath", "audio", "audiofile", "audiopath"),
    "youtube": ("youtubeid",),
    "start": ("starttime",),
    "audiocap": ("audiocapid",),
}


@dataclass(frozen=True)
class Caption:
    text: str
    names: tuple[str, ...]  # that its audio file may go by


def read_captions(path: Path, nth: int = 1) -> list[Caption]:
    """AudioCaps' gives each clip's nth."""
    tables = read_tables(path)
    table = next(filter(_has_header, with_headers(tables, _HEADERS)), None) or _headless(tables)
    captions = [_caption(row, table, path) for row in table.rows] if table else _lines(tables, path)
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


def _has_header(table: Table) -> bool:
    if "caption" not in table.columns:
        return False
    # Alone and further down, such a word is more likely a prompt than a header.
    is_vague = heading_key(table.header[1][table.columns["caption"]]) in _VAGUE_HEADERS
    return table.header[0] == 1 or len(table.columns) > 1 or not is_vague


def _headless(tables: list[Table]) -> Table | None:
    """One that has a file and then a caption in each row."""
    for table in tables:
        _, first = next(table.rows, (0, []))
        if len(first) >= 2 and is_audio(Path(first[0])):
            return replace(
                table, header=(0, ["file", "caption"]), columns={"file": 0, "caption": 1}
            )
    return None


def _lines(tables: list[Table], path: Path) -> list[Caption]:
    content = tables[0].content if tables else ""
    rows = content.splitlines() if isinstance(content, str) else map(" ".join, content)
    lines = list(filter(None, map(_tidy, rows)))
    for table in tables:
        # Prose has a space after its commas, and tables do not.
        is_prose = table.separator in (",", ";") and f"{table.separator} " in "".join(lines[:1])
        if min((len(cells) for _, cells in table.rows), default=0) > 1 and not is_prose:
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
    return " ".join(text.split()).strip(f"{SEPARATORS} ")


def _caption(row: Row, table: Table, path: Path) -> Caption:
    (line, cells), columns, width = row, table.columns, len(table.header[1])
    if table.separator and len(cells) > width:
        if columns["caption"] != width - 1:
            raise ScoreError(
                f"Line {line} of {path} has more columns than the header. "
                f"Put quotes around a caption that contains {table.separator!r}."
            )
        cells = [*cells[: width - 1], f"{table.separator} ".join(cells[width - 1 :])]  # unquoted
    cell = {role: cells[at] if at < len(cells) else "" for role, at in columns.items()}
    swallowed = cell["caption"].split("\n")[1:] if table.separator else []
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
