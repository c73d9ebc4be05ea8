"""A second copy of every entry that a pick needs, each in a file that says what it is.

A pick is the user's work, so it must outlive any one file of the store, the index included.
"""

import json
import os
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

from ..errors import MALFORMED
from .database import PICKS
from .entries import Kept, Key, if_whole
from .keys import digest

VERSION = 1
_LONGEST_HEADER = 2**16


class PickCopies:
    def __init__(self, store: Path) -> None:
        self.folder = store / PICKS
        self.marker = self.folder / "complete"  # once every pick of the store has been copied

    def file_of(self, key: Key) -> Path:
        return self.folder / f"{digest(key)}.entry"

    def files(self) -> set[Path]:
        return set(self.folder.glob("*.entry"))

    def has(self, key: Key) -> bool:
        return os.path.exists(self.file_of(key))  # noqa: PTH110 (Path's may raise)

    def key_in(self, file: Path) -> Key | None:
        """None if the file is too damaged to say."""
        with suppress(OSError, *MALFORMED), file.open("rb") as opened:
            key, _ = _header(opened)
            return key if self.file_of(key) == file else None
        return None

    def keys(self) -> Iterator[Key]:
        return filter(None, map(self.key_in, self.files()))

    def read(self, key: Key) -> Kept | None:
        """None if it is absent or damaged."""
        with suppress(OSError, *MALFORMED), self.file_of(key).open("rb") as opened:
            named, checksum = _header(opened)
            return if_whole(opened.read(), checksum) if named == key else None
        return None

    def write(self, key: Key, content: bytes) -> None:
        """One process at a time. It is on the disk itself before it takes an older copy's place."""
        header = {"version": VERSION, "key": key, "checksum": zlib.crc32(content)}
        self.folder.mkdir(exist_ok=True)
        staged = self.folder / "staged"
        try:
            with staged.open("wb") as file:
                file.write(json.dumps(header).encode() + b"\n")
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            staged.replace(self.file_of(key))
        finally:
            staged.unlink(missing_ok=True)


def _header(file: IO[bytes]) -> tuple[Key, int]:
    header = json.loads(file.readline(_LONGEST_HEADER))
    return Key(*header["key"]), header["checksum"]
