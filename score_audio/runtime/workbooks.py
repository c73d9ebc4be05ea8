"""The cells of an XLSX file, as text."""

import io
import re
import warnings
import zipfile
from itertools import islice
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.utils import range_boundaries

from ..errors import ScoreError, first_line

_MOST_ROWS, _MOST_COLUMNS = 2**20, 64
# openpyxl tells of these two only if it holds every cell of the sheet's whole range.
_MERGED = re.compile(rb'<mergeCell ref="([A-Z\d:]+)"')
_UNCALCULATED = re.compile(rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f>[^<]*</f>(<v ?/>|<v></v>)?</c>')


def worksheets(content: bytes, path: Path, most_bytes: int) -> list[list[list[str]]]:
    """The rows of each one that is visible."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive, warnings.catch_warnings():
            if sum(part.file_size for part in archive.infolist()) > most_bytes:
                raise ScoreError(f"{path} holds more than {most_bytes >> 20} MB. Split it.")
            warnings.simplefilter("ignore")  # about formatting that it does not read
            book: Any = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            return [_rows(sheet, archive.read(sheet._worksheet_path)) for sheet in visible]
    except (zipfile.BadZipFile, OSError, LookupError, ValueError, TypeError, SyntaxError) as error:
        why = first_line(error)
        raise ScoreError(f"{path} is not XLSX ({why}). Save it as XLSX or CSV.") from None


def _rows(sheet: Any, xml: bytes) -> list[list[str]]:
    if formula := _UNCALCULATED.search(xml):
        raise ScoreError(
            f"The formula in {formula[1].decode()} has no saved value. "
            "Open the workbook in a spreadsheet and save it."
        )
    sheet.reset_dimensions()  # some programs state too few
    values = islice(sheet.iter_rows(values_only=True), _MOST_ROWS)
    rows = [["" if cell is None else str(cell) for cell in row[:_MOST_COLUMNS]] for row in values]
    for span in _MERGED.findall(xml):  # a cell that is merged downwards holds for each of its rows
        column, top, _, bottom = (place or 1 for place in range_boundaries(span.decode()))
        for above, row in zip(rows[top - 1 : bottom], rows[top:bottom], strict=False):
            row += [""] * (min(column, _MOST_COLUMNS) - len(row))
            row[column - 1 : column] = above[column - 1 : column] or [""]
    return rows
