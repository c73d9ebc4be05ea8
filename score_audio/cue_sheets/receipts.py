"""What a delivery folder remembers of each cue, so that a rerun makes only what has changed."""

import json
import re
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from ..errors import MALFORMED, ScoreError
from ..export.metadata import read_record
from ..runtime.files import write_replacing
from ..runtime.keys import digest

FORMAT, VERSION = "score-audio cue", 1
_FOLDER = ".cues"
_PATH = re.compile(r"[/\\]")
_UNTOLD = "Its files could not be made. Run the sheet again to see why."


@dataclass
class Receipt:
    files: dict[str, dict[str, Any]] = field(default_factory=dict)  # what was measured, by name
    notes: list[str] = field(default_factory=list)
    error: str | None = None
    is_finished: bool = False
    search: str | None = None  # its key in the take store

    def without_paths(self) -> "Receipt":
        """The folder goes to a client. A path may hold any text, so all of its message goes."""
        error = _UNTOLD if _PATH.search(self.error or "") else self.error
        notes = [note for note in self.notes if not _PATH.search(note)]
        return replace(self, notes=notes, error=error)


@dataclass(frozen=True)
class Receipts:
    """One for each order, under a digest of all that it asks for."""

    folder: Path

    def read(self, order: str) -> Receipt:
        """Without the files that have gone, and then unfinished."""
        with suppress(OSError, *MALFORMED):
            saved = json.loads(self._path(order).read_bytes())
            if saved["version"] > VERSION:
                raise ScoreError(f"{self.folder} is from a newer release of SCORE. Update it.")
            receipt = Receipt(**saved["receipt"]).without_paths()
            if asdict(receipt) != saved["receipt"]:  # 0.3.0 wrote paths into it
                self.write(order, receipt)
            there = {n: f for n, f in receipt.files.items() if self._holds(n, f["record"])}
            receipt.is_finished &= there == receipt.files
            receipt.files = there
            return receipt
        return Receipt()

    def write(self, order: str, receipt: Receipt) -> None:
        content = {"format": FORMAT, "version": VERSION, "receipt": asdict(receipt.without_paths())}
        write_replacing(self._path(order), json.dumps(content).encode())

    def _holds(self, name: str, record: str) -> bool:
        """A name may have gone to another sound. One that a DAW saved has no record, and counts."""
        with suppress(ScoreError):
            return (found := read_record(self.folder / name)) is None or digest(found) == record
        return False

    def _path(self, order: str) -> Path:
        return self.folder / _FOLDER / f"{order}.json"
