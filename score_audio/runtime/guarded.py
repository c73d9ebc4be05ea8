"""The database on disk, which keeps its picks twice and mends either copy from the other."""

import shutil
import sqlite3
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from .database import Database, is_consistent
from .entries import AUDIO, LATENT, NEEDS, PICK, SEARCH, Kept, Key
from .pick_copies import PickCopies

# Each picked take, the searches on its shelf, and the recordings that those came from.
_BEHIND_PICKS = f"""
    WITH picks AS (SELECT shelf, item FROM entries WHERE kind = '{PICK}' AND {{shelves}}),
    own AS (
        SELECT shelf, item, kind FROM entries WHERE shelf IN (SELECT shelf FROM picks) AND (
            kind LIKE '{SEARCH}%'
            OR kind IN ('{PICK}', '{AUDIO}', '{LATENT}') AND (shelf, item) IN picks
        )
    )
    SELECT * FROM own UNION SELECT shelf, item, kind FROM entries
    WHERE shelf IN (SELECT item FROM own WHERE kind = '{NEEDS}')"""


class GuardedDatabase(Database):
    def __init__(self, folder: Path, anew: bool = False) -> None:
        super().__init__(folder, anew)
        self.copies = PickCopies(folder)

    def _behind_picks(self, shelf: str | None = None) -> set[Key]:
        """Of one shelf, or of all."""
        query = _BEHIND_PICKS.format(shelves="shelf = :shelf" if shelf else "1")
        return set(map(Key._make, self._sql.execute(query, {"shelf": shelf})))

    def has(self, key: Key) -> bool:
        return super().has(key) or self.copies.has(key)

    def read(self, key: Key) -> Kept | None:
        if kept := super().read(key):
            return kept
        if not self.copies.has(key):
            return None
        with suppress(OSError, sqlite3.OperationalError), self._writing():  # the disk may be full
            self._restore(key)
        return self.copies.read(key)

    def _restore(self, key: Key) -> None:
        if kept := self.copies.read(key):
            super().write({key: kept.content}, replacing=True)

    def _match(self, keys: Collection[Key]) -> None:
        """Make both copies of each whole and equal, if either is whole."""
        for key in sorted(keys, key=lambda key: key.kind == PICK):  # a pick after all it needs
            listed = super().read(key)
            if listed is None:
                self._restore(key)
            elif listed != self.copies.read(key):
                self.copies.write(key, listed.content)

    def write(self, entries: Mapping[Key, bytes], replacing: bool = False) -> list[Kept]:
        with self._writing():
            kept = super().write(entries, replacing)
            for shelf in {key.shelf for key in entries if _may_be_behind_a_pick(key)}:
                behind = self._behind_picks(shelf)
                brings_others = any(key.kind in (PICK, NEEDS) for key in entries)
                self._match(behind if brings_others else behind & entries.keys())
            return kept

    def remove(self, key: Key) -> None:
        with self._writing():
            behind = self._behind_picks(key.shelf) if key.kind == PICK else set()
            super().remove(key)
            if key.kind == PICK:
                self.copies.file_of(key).unlink(missing_ok=True)
                self._remove_copies(behind - self._behind_picks())

    def _remove_copies(self, keys: Collection[Key]) -> None:
        for key in keys:
            with suppress(OSError):  # being read on Windows; `mend` gets it
                self.copies.file_of(key).unlink()

    def mend(self, thoroughly: bool = False) -> None:
        """Bring back what either side lacks. A thorough look also reads all that they have."""
        with self._writing():
            files, behind = self.copies.files(), self._behind_picks()
            if unlisted := files - set(map(self.copies.file_of, behind)):
                if not is_consistent(self._sql):  # or a flipped bit could pass for an unpicking
                    raise sqlite3.DatabaseError("its index disagrees with itself")
                strays = set(filter(None, map(self.copies.key_in, unlisted)))
                for key in strays:
                    if not super().has(key):
                        self._restore(key)
                behind = self._behind_picks()
                self._remove_copies(strays - behind)
            self._match([k for k in behind if thoroughly or self.copies.file_of(k) not in files])
            if not self.copies.marker.exists():
                self.copies.folder.mkdir(exist_ok=True)
                self.copies.marker.touch()

    def adopt_takes(self, picks: Collection[Key]) -> None:
        """List these picks again, and those files of their takes whose rows were lost."""
        for pick in picks:
            found = {pick: b"{}"}
            for key in (pick._replace(kind=AUDIO), pick._replace(kind=LATENT)):
                if not self.has(key) and self.file_of(key).exists():
                    found[key] = self.file_of(key).read_bytes()
            self.write(found)

    def _clear(self, picks_too: bool) -> None:
        if not picks_too:
            with suppress(OSError):  # a full disk must not keep the user from making room
                self.mend(thoroughly=True)
        elif self.copies.folder.exists():
            shutil.rmtree(self.copies.folder)
        super()._clear(picks_too)
        with suppress(OSError):
            self.mend()


def _may_be_behind_a_pick(key: Key) -> bool:
    return key.kind in (PICK, AUDIO, LATENT) or key.kind.startswith(SEARCH)
