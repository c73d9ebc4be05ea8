"""An evaluation's folder. A prompt is finished when its record exists, which is written last."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..errors import MALFORMED, ScoreError
from ..rewards.composite import Statistics
from ..runtime.files import write_replacing

FORMAT = "score-audio evaluation"
VERSION = 1

Record = dict[str, Any]


class RunFolder:
    def __init__(self, root: Path, prompts: int) -> None:
        self.root, self.prompts = root, prompts

    def begin(self, settings: dict[str, Any]) -> None:
        """Start a run, or check that the one in the folder is the same run."""
        path = self.root / "run.json"
        wanted = json.loads(json.dumps({"format": FORMAT, "version": VERSION, **settings}))
        if not path.exists():
            if any(file.name[0] != "." for file in self.root.glob("*")):
                raise ScoreError(f"{self.root} holds other files. Give --out an empty folder.")
            write_replacing(path, json.dumps(wanted, indent=2).encode())
            return
        saved = _read_json(path) or {}
        if saved.get("format") != FORMAT or saved.get("version") != VERSION:
            raise ScoreError(f"{path} is not a run that this release can resume. Use a new folder.")
        if changed := [
            f"{name} was {saved.get(name)}, is {wanted.get(name)}"
            for name in wanted | saved
            if saved.get(name) != wanted.get(name)
        ]:
            raise ScoreError(
                f"{self.root} was started with other settings: {'; '.join(changed)}. "
                "Repeat its command, or give --out a new folder."
            )
        for leftover in self.root.rglob(".*.part"):  # of a process that was killed
            leftover.unlink(missing_ok=True)

    def statistics(self) -> dict[str, Statistics] | None:
        """The fixed statistics that the run in the folder began with, or None for a new run."""
        try:
            saved = (_read_json(self.root / "run.json") or {})["statistics"]
            return {axis: Statistics(*pair) for axis, pair in saved.items()}
        except (*MALFORMED, OSError):  # `begin` says what is wrong
            return None

    def path(self, kind: str, index: int, suffix: str = ".json") -> Path:
        return self.root / kind / f"{index:05}{suffix}"

    def unfinished(self) -> list[int]:
        return [i for i in range(self.prompts) if _read_json(self.path("records", i)) is None]

    def save(self, index: int, record: Record) -> None:
        write_replacing(self.path("records", index), json.dumps(record).encode())

    def record(self, index: int) -> Record:
        if (record := _read_json(self.path("records", index))) is None:
            raise ScoreError(
                f"{self.path('records', index)} is missing. Every process must see the same "
                "--out folder; run the command again to fill the gap."
            )
        return record

    def records(self) -> Iterator[Record]:
        return map(self.record, range(self.prompts))


def _read_json(path: Path) -> Record | None:
    try:
        content = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):  # a power cut can leave an empty file
        return None
    return content if isinstance(content, dict) else None


def winning_files(record: Record) -> list[str]:
    """Each once: searches often agree on a winner."""
    winners = [winner for seed in record["seeds"] for winner in seed["winners"].values()]
    return sorted({winner["file"] for winner in winners if winner["file"]})
