"""Tables as spreadsheets save them and people type them, in and out."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

from ftfy import guess_bytes

from ..errors import ScoreError

MAX_BYTES = 64 * 2**20
SEPARATORS = ",;\t|"
_ROWS_ABOVE_HEADER = 30

Row = tuple[int, list[str]]  # its number from 1, and its cells


@dataclass(frozen=True)
class Table:
    """One way to read a file: a worksheet, or its text at one separator."""

    content: str | list[list[str]]
    separator: str = ""
    header: Row = field(default_factory=lambda: (0, []))
    columns: Mapping[str, int] = field(default_factory=dict)  # by role

    @property
    def width(self) -> int:
        """Of its header, with any columns that have no heading."""
        return len(next(islice(self._cells(), self.header[0] - 1, None)))

    @property
    def rows(self) -> Iterator[Row]:
        """Those below the header that hold something."""
        for number, given in enumerate(self._cells(), 1):
            cells = [cell.strip() for cell in given]
            while cells and not cells[-1]:
                cells.pop()
            if cells and number > self.header[0] and cells != self.header[1]:  # joined files
                yield number, cells

    def _cells(self) -> Iterator[list[str]]:
        if not isinstance(self.content, str):
            yield from self.content
            return
        lines = io.StringIO(self.content, newline=None)
        try:
            yield from csv.reader(lines, delimiter=self.separator, skipinitialspace=True)
        except csv.Error as error:
            raise ScoreError(f'It is not valid CSV ({error}). Look for a lone " mark.') from None


def read_tables(path: Path) -> list[Table]:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ScoreError(f"{path} cannot be read: {error.strerror}.") from None
    if len(content) > MAX_BYTES:
        raise ScoreError(f"{path} is larger than {MAX_BYTES >> 20} MB. Split it.")
    if content.startswith(b"PK\3\4"):
        from .workbooks import worksheets  # openpyxl takes a while, and most files do without

        return list(map(Table, worksheets(content, path, MAX_BYTES)))
    try:
        text, _ = guess_bytes(content)
    except UnicodeDecodeError:
        raise ScoreError(f"{path} is cut off or damaged. Save it again.") from None
    if "\0" in text:
        raise ScoreError(f"{path} is neither text nor XLSX. Save it as XLSX or CSV.")
    unfenced = re.sub(r"(?m)^```\w*\r?$", "", text.lstrip("\ufeff"))  # as pasted from Markdown
    return [Table(unfenced, separator) for separator in SEPARATORS]


def heading_key(cell: str) -> str:
    """Without its letter case, punctuation or a unit in brackets."""
    return re.sub(r"\(.*?\)|[\W_]", "", cell).lower()


def with_headers(tables: Iterable[Table], names: Mapping[str, Sequence[str]]) -> list[Table]:
    """Each under every early row that could be its header, those that name most columns first."""
    found = []
    for table in tables:
        for row in islice(table.rows, _ROWS_ABOVE_HEADER):
            keys = list(map(heading_key, row[1]))
            columns = {r: keys.index(n) for r in names for n in reversed(names[r]) if n in keys}
            found.append(replace(table, header=row, columns=columns))
    return sorted(found, key=lambda table: (-len(table.columns), -len(table.header[1])))


def as_text_cell(text: str) -> str:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text


def as_csv(rows: Iterable[Sequence[object]], encoding: str = "utf-8-sig") -> bytes:
    """Without the byte order mark, Excel garbles accents."""
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode(encoding)
