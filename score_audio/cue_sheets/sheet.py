"""A cue sheet's rows, each checked, and every mistake named by its row and column."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from .. import settings
from ..errors import ScoreError, require_range
from ..export.names import as_file_name
from ..rewards.prompts import require_english
from ..runtime.sheets import Row, Table, heading_key, read_tables, with_headers
from ..settings import FORMS, MAX_CUES, PLAIN, Delivery, Sampling, check_prompt

_HEADERS = {
    "name": ("name", "cuename", "fxname", "cue"),
    "prompt": ("prompt", "description"),
    "kind": ("kind",),
    "seconds": ("seconds", "length", "duration"),
    "variations": ("variations", "variation"),
    "lufs": ("lufs", "loudness"),
    "avoid": ("avoid",),
    "alpha": ("alpha", "α"),
    "category": ("category", "catid"),
    "stereo": ("stereo",),
    "seed": ("seed",),
}
_KINDS = {heading_key(kind): kind for kind in (PLAIN, *FORMS)} | {"bed": "loop"}
_ANSWERS = dict.fromkeys(("yes", "y", "true", "x", "1"), True)
_ANSWERS |= dict.fromkeys(("no", "n", "false", "0"), False)
_MISTAKES_SHOWN = 50


@dataclass(frozen=True)
class Cue:
    row: int
    name: str
    prompt: str
    given: dict[str, Any]  # its other cells that are filled, by column


class Sheet(NamedTuple):
    cues: list[Cue]
    remarks: list[str]


def _choice(choices: dict[str, Any], listed: str) -> Callable[[str], Any]:
    def read(cell: str) -> Any:
        if heading_key(cell) not in choices:
            raise ScoreError(f'Write {listed}, not "{cell[:40]}".')
        return choices[heading_key(cell)]

    return read


def _number(limits: tuple[float, float], unit: str = "") -> Callable[[str], float]:
    def read(cell: str) -> float:
        typed = re.sub("[\u2212\u2013]", "-", cell).replace(",", ".").replace(" ", "")
        if not (
            match := re.fullmatch(
                rf"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)(?:{unit})?", typed, re.I
            )
        ):
            raise ScoreError(f'"{cell[:40]}" is not a number.')
        require_range("It", float(match[1]), limits)
        return float(match[1])

    return read


def _count(limits: tuple[int, int]) -> Callable[[str], int]:
    def read(cell: str) -> int:
        if not (match := re.fullmatch(r"(\d{1,20})(?:[.,]0{1,2})?", cell)):
            raise ScoreError(f'"{cell[:40]}" is not a whole number.')
        require_range("It", int(match[1]), limits)
        return int(match[1])

    return read


def _english(cell: str) -> str:
    require_english(text := check_prompt(cell))
    return text


def _name(cell: str) -> str:
    if not as_file_name(name := Delivery(name=cell).name):
        raise ScoreError("Give the cue a name, with a letter or a digit in it.")
    return name


_READERS: dict[str, Callable[[str], Any]] = {
    "name": _name,
    "prompt": _english,
    "kind": _choice(_KINDS, "plain, one-shot or loop"),
    "seconds": _number((settings.ONE_SHOT_SECONDS[0], settings.BED_SECONDS[1]), "s|secs?|seconds?"),
    "variations": _count(settings.VARIATIONS),
    "lufs": _number(settings.EXPORT_LUFS, "lufs|lkfs|db"),
    "avoid": _english,
    "alpha": _number(settings.SHARE),
    "category": lambda cell: Delivery(category=cell).category,
    "stereo": _choice(_ANSWERS, "yes or no"),
    "seed": _count(settings.SEED),
}


def read_sheet(path: Path, usual_kind: str, check: Callable[[Cue], object]) -> Sheet:
    """`check` may refuse a cue whose cells are each in order."""
    if not (tables := _with_cues(read_tables(path))):
        raise ScoreError(f'{path} has no header row with the columns "name" and "prompt". Add one.')
    table, cues, names = tables[0], list[Cue](), dict[str, int]()
    mistakes = _header_mistakes(table)
    for count, row in enumerate(table.rows, 1):
        if count > MAX_CUES:
            raise ScoreError(f"{path} has more than {MAX_CUES} cues. Split it.")
        given, wrong = _cells(row, table, usual_kind)
        if "name" in given:
            first = names.setdefault(as_file_name(given["name"]).casefold(), row[0])
            wrong += [f"Row {row[0]}, name: row {first} has the same one."] * (first != row[0])
        if not wrong:
            cues.append(Cue(row[0], given.pop("name"), given.pop("prompt"), given))
            try:
                check(cues[-1])
            except ScoreError as error:
                wrong.append(f"Row {row[0]}: {error}")
        mistakes += wrong
    refuse(path, mistakes)
    if not cues:
        raise ScoreError(f"{path} has no cues below its header.")
    return Sheet(cues, _remarks(table, tables))


def _with_cues(readings: list[Table]) -> list[Table]:
    """A text's best reading, or each worksheet that has the columns."""
    groups = [readings] if readings and readings[0].separator else [[each] for each in readings]
    fitting = (
        (t for t in with_headers(group, _HEADERS) if {"name", "prompt"} <= t.columns.keys())
        for group in groups
    )
    return [table for tables in fitting for table in islice(tables, 1)]


def refuse(path: Path, mistakes: Sequence[str]) -> None:
    if mistakes:
        more = [f"And {len(mistakes) - _MISTAKES_SHOWN} more."] * (len(mistakes) > _MISTAKES_SHOWN)
        heading = f"Nothing was made, since {path.name} has mistakes:"
        raise ScoreError(heading, *mistakes[:_MISTAKES_SHOWN], *more)


def _header_mistakes(table: Table) -> list[str]:
    keys = list(map(heading_key, table.header[1]))
    twice = (role for role, at in table.columns.items() if keys.count(keys[at]) > 1)
    mistakes = [f"Row {table.header[0]}, {role}: two columns have this name." for role in twice]
    length = table.header[1][table.columns["seconds"]] if "seconds" in table.columns else ""
    if re.search(r"(?i)\((ms|milli|min|frame|sample|bar|beat)", length):
        mistakes.append(f'Row {table.header[0]}, seconds: give "{length[:40]}" in seconds.')
    return mistakes


def _remarks(table: Table, candidates: list[Table]) -> list[str]:
    unread = [h for at, h in enumerate(table.header[1]) if h and at not in table.columns.values()]
    remarks = [f"These columns are not read: {', '.join(unread)}."] * bool(unread)
    if len(candidates) > 1:
        remarks.append("Only the first worksheet of cues is read. Save the others on their own.")
    return remarks


def _runs_on(cell: str, table: Table) -> bool:
    """A quote that is never closed swallows the rows below it."""
    if not isinstance(table.content, str) or not (below := cell.partition("\n")[2]):
        return False
    is_like_a_row = below.count(table.separator) >= max(2, len(table.header[1]) - 1)
    return is_like_a_row or table.content.count('"') % 2 == 1


def _cells(row: Row, table: Table, usual_kind: str) -> tuple[dict[str, Any], list[str]]:
    """A row's values by column, and its mistakes."""
    (number, cells), given, wrong = row, {}, []
    if table.separator and len(cells) > len(table.header[1]) and len(cells) > table.width:
        return {}, [
            f"Row {number} has more cells than the header. "
            f"Put quotes around any that holds {table.separator!r}."
        ]
    for role, at in table.columns.items():
        cell = cells[at] if at < len(cells) else ""
        try:
            if _runs_on(cell, table):
                raise ScoreError('It runs on into the next rows. Look for a lone " mark.')
            if re.fullmatch(r"#(N/A|[A-Z/0]+[!?])", cell):
                raise ScoreError(f"Its formula gives {cell}.")
            if cell or role in ("name", "prompt"):
                given[role] = _READERS[role](cell)
        except ScoreError as error:
            wrong.append(f"Row {number}, {role}: {error}")
    kind = given.get("kind", usual_kind)
    try:
        if "seconds" in given and not any(", kind: " in mistake for mistake in wrong):
            FORMS.get(kind, Sampling)(seconds=given["seconds"])
    except ScoreError as error:
        wrong.append(f"Row {number}, seconds: {error}")
    if given.get("stereo") and kind != "loop":
        wrong.append(f"Row {number}, stereo: Only a loop can be in stereo.")
    return given, wrong
