"""The store's format: an SQLite index that holds small entries, and a file for each large one."""

import json
import os
import shutil
import sqlite3
import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from .entries import NEEDS, PICK, SEARCH, Kept, Key, if_whole
from .keys import digest
from .running import running_shelves

VERSION = 2
INDEX, TENSORS, PICKS = "index.sqlite", "tensors", "picks"

_LARGEST_INLINE = 2**15
_ROW_BYTES = 256  # what an entry costs the index
_BUSY_SECONDS = 30
_SCHEMA = (
    # `used` counts up with each use, since a clock can be set back. It is null once a shelf holds
    # nothing but picks.
    "CREATE TABLE shelves (shelf TEXT PRIMARY KEY, used REAL) WITHOUT ROWID",
    "CREATE INDEX shelves_by_use ON shelves (used)",
    "CREATE TABLE entries (shelf TEXT, item TEXT, kind TEXT, size INTEGER, checksum INTEGER,"
    " content BLOB, PRIMARY KEY (shelf, item, kind))",
    "CREATE INDEX entries_by_kind ON entries (kind, shelf)",
    "CREATE TABLE total AS SELECT 0 AS size",
    "CREATE TRIGGER added AFTER INSERT ON entries"
    " BEGIN UPDATE total SET size = size + new.size; END",
    "CREATE TRIGGER removed AFTER DELETE ON entries"
    " BEGIN UPDATE total SET size = size - old.size; END",
)
NEEDS_OF_VERSION_1 = f"""SELECT shelf, needed, '{NEEDS}', {_ROW_BYTES}, 0, x'' FROM needs
    WHERE shelf IN (SELECT shelf FROM shelves)"""
_FROM_VERSION_1 = (
    f"INSERT INTO entries {NEEDS_OF_VERSION_1}",
    "DROP TABLE needs",
    "DROP TABLE running",
)
_AT_KEY = "FROM entries WHERE shelf = ? AND item = ? AND kind = ?"
_UNNEEDED = f"""SELECT shelf FROM shelves
    WHERE shelf NOT IN (SELECT item FROM entries WHERE kind = '{NEEDS}')"""
_PICKED = f"SELECT item FROM entries WHERE kind = '{PICK}' AND shelf = :shelf"
_DROP_UNPICKED = f"""DELETE FROM entries WHERE shelf = :shelf AND item NOT IN ({_PICKED})
    AND NOT (kind LIKE '{SEARCH}%' AND EXISTS ({_PICKED}))"""


class NewerFormat(sqlite3.Error):
    pass


def is_consistent(index: sqlite3.Connection) -> bool:
    """It reads the whole index, and so finds damage that no query has met."""
    return index.execute("PRAGMA integrity_check(1)").fetchall() == [("ok",)]


class Database:
    """Raises what SQLite and the file system raise. Without a folder, it ends with its process."""

    def __init__(self, folder: Path | None, anew: bool = False) -> None:
        """Unless it is begun `anew`, an empty index beside the files of entries is damage."""
        self.folder = folder
        if folder:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._sql = sqlite3.connect(
            folder / INDEX if folder else "",
            timeout=_BUSY_SECONDS,
            isolation_level=None,
            check_same_thread=False,
        )
        self._began = 0.0
        try:
            self._prepare(anew)
            self._index = (folder / INDEX).stat() if folder else None
            self.begin()
        except Exception:
            self.close()
            raise

    def _prepare(self, anew: bool) -> None:
        if (version := self._one("PRAGMA user_version")) > VERSION:
            raise NewerFormat("a newer release of SCORE wrote it")
        self._sql.execute("PRAGMA secure_delete = FAST")
        if self.folder:
            self._sql.execute("PRAGMA synchronous = NORMAL")
        else:  # SQLite turns to a temporary file only when this much memory is not enough
            self._sql.executescript("PRAGMA cache_size = -2000000; PRAGMA journal_mode = MEMORY")
        if version == 0:
            self._sql.execute("PRAGMA auto_vacuum = FULL")
        if version < VERSION:
            self._upgrade(anew)
        with suppress(sqlite3.OperationalError):  # it is only quicker, and needs a moment alone
            self._sql.execute("PRAGMA journal_mode = WAL" if self.folder else "")

    def _upgrade(self, anew: bool) -> None:
        with self._writing():
            version = self._one("PRAGMA user_version")  # another process may have been first
            if version == 0 and not anew and self._has_files():
                raise sqlite3.DatabaseError("its index is empty or missing")
            for statement in {0: _SCHEMA, 1: _FROM_VERSION_1}.get(version, ()):
                self._sql.execute(statement)
            self._sql.execute(f"PRAGMA user_version = {VERSION}")

    def _has_files(self) -> bool:
        folder = self.folder
        patterns = f"{TENSORS}/*", f"{PICKS}/*.entry"
        return folder is not None and any(any(folder.glob(each)) for each in patterns)

    @property
    def is_in_place(self) -> bool:
        """False once its index has been deleted, even if another process has made a new one."""
        if not self.folder or not self._index:
            return True
        try:
            now = (self.folder / INDEX).stat()
        except FileNotFoundError:
            return False
        return os.path.samestat(self._index, now)

    def close(self) -> None:
        self._sql.close()

    def __del__(self) -> None:
        if hasattr(self, "_sql"):
            self.close()

    def _one(self, query: str, *values: object) -> int:
        return int(self._sql.execute(query, values).fetchone()[0])

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """One process at a time, files included, so that none sees another's half-written entry."""
        if self._sql.in_transaction:
            yield
            return
        with self._sql:
            self._sql.execute("BEGIN IMMEDIATE")
            yield

    def file_of(self, key: Key) -> Path:
        assert self.folder
        return self.folder / TENSORS / digest(key.shelf) / f"{digest(key)}.safetensors"

    @property
    def size(self) -> int:
        return self._one("SELECT total(size) FROM total")

    def has(self, key: Key) -> bool:
        return bool(self._one(f"SELECT count(*) {_AT_KEY}", *key))

    def keys(self, kind: str | None = None) -> list[Key]:
        query, values = "SELECT shelf, item, kind FROM entries", [kind] if kind else []
        rows = self._sql.execute(query + " WHERE kind = ?" * len(values), values)
        keys = list(map(Key._make, rows))
        if not all(isinstance(part, str) for key in keys for part in key):
            raise sqlite3.DatabaseError("a key is not text")
        return keys

    def read(self, key: Key) -> Kept | None:
        """None if it is absent or damaged."""
        if not (row := self._sql.execute(f"SELECT content, checksum {_AT_KEY}", key).fetchone()):
            return None
        content, checksum = row
        if content is None:
            with suppress(OSError):
                content = self.file_of(key).read_bytes()
        return if_whole(content, checksum)

    def write(self, entries: Mapping[Key, bytes], replacing: bool = False) -> list[Kept]:
        """All or none. Unless `replacing`, what is there already stays, and is what is returned."""
        with self._writing():
            self._touch({key.shelf for key in entries}, create=True)
            return [
                (None if replacing else self.read(key)) or self._insert(key, content)
                for key, content in entries.items()
            ]

    def _insert(self, key: Key, content: bytes) -> Kept:
        kept = Kept(content, zlib.crc32(content))
        is_large_tensor = len(content) > _LARGEST_INLINE and not key.kind.startswith(SEARCH)
        in_file = self.folder is not None and is_large_tensor
        if in_file:
            (file := self.file_of(key)).parent.mkdir(parents=True, exist_ok=True)
            try:
                file.write_bytes(content)
            except OSError:
                file.unlink(missing_ok=True)
                raise
        self._sql.execute(f"DELETE {_AT_KEY}", key)
        row = (*key, len(content) + _ROW_BYTES, kept.checksum, None if in_file else content)
        self._sql.execute("INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?)", row)
        return kept

    def adopt(self, rows: Iterator[tuple[object, ...]]) -> None:
        """Take over the rows of another index of the same files."""
        with self._writing():
            self._sql.executemany("INSERT OR IGNORE INTO entries VALUES (?, ?, ?, ?, ?, ?)", rows)
            in_order = "SELECT shelf, max(rowid) FROM entries GROUP BY shelf"
            self._sql.execute(f"INSERT OR IGNORE INTO shelves {in_order}")
        self.begin()

    def remove(self, key: Key) -> None:
        """A file that it had goes with its shelf."""
        with self._writing():
            self._sql.execute(f"DELETE {_AT_KEY}", key)
            self._touch([key.shelf])

    def begin(self) -> None:
        """What is used from now on is not dropped by this process, until it begins again."""
        self._began = self._next_use()

    def _next_use(self) -> float:
        return max(self._began, self._one("SELECT coalesce(max(used), 0) + 1 FROM shelves"))

    def touch(self, shelves: Collection[str]) -> None:
        with self._writing():
            self._touch(shelves)

    def _touch(self, shelves: Collection[str], create: bool = False) -> None:
        query = "UPDATE shelves SET used = ? WHERE shelf = ?"
        if create:
            query = "INSERT OR REPLACE INTO shelves (used, shelf) VALUES (?, ?)"
        use = self._next_use()
        self._sql.executemany(query, [(use, shelf) for shelf in shelves])

    def undropped(self, shelves: Collection[str]) -> set[str]:
        query = """SELECT shelf FROM shelves
            WHERE used IS NOT NULL AND shelf IN (SELECT value FROM json_each(?))"""
        return {shelf for (shelf,) in self._sql.execute(query, [json.dumps(list(shelves))])}

    def trim(self, max_bytes: float) -> None:
        """Drop the least recently used shelves, apart from picks and running searches."""
        if self.size <= max_bytes:
            return
        oldest = f"""{_UNNEEDED} AND used < ? AND shelf NOT IN (SELECT value FROM json_each(?))
            ORDER BY used LIMIT 1"""
        with self._writing():
            running = json.dumps(list(running_shelves(self.folder)) if self.folder else [])
            while self.size > max_bytes:
                if not (row := self._sql.execute(oldest, [self._began, running]).fetchone()):
                    break
                self._drop(*row)

    def _drop(self, shelf: str) -> None:
        self._sql.execute(_DROP_UNPICKED, {"shelf": shelf})
        left = self._sql.execute("SELECT shelf, item, kind FROM entries WHERE shelf = ?", [shelf])
        keys = list(map(Key._make, left))
        change = "UPDATE shelves SET used = NULL" if keys else "DELETE FROM shelves"
        self._sql.execute(f"{change} WHERE shelf = ?", [shelf])
        if self.folder:
            place = self.file_of(Key(shelf, "", "")).parent
            for file in set(place.glob("*")) - set(map(self.file_of, keys)):
                with suppress(OSError):  # being read on Windows; `clear` gets it
                    file.unlink()
            with suppress(OSError):  # absent, or it holds picks
                place.rmdir()

    def clear(self, picks_too: bool) -> None:
        with self._writing():
            self._clear(picks_too)
        self._sql.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # or the log would keep the prompts

    def _clear(self, picks_too: bool) -> None:
        if picks_too:
            self._sql.execute("DELETE FROM entries WHERE kind = ?", [PICK])
        for _ in ("the searches", "then the recordings that only they needed"):
            for (shelf,) in self._sql.execute(_UNNEEDED).fetchall():
                self._drop(shelf)
        if self.folder:  # and what a killed process left
            left = {self.file_of(key).parent for key in self.keys()}
            for place in set(self.folder.glob(f"{TENSORS}/{'[0-9a-f]' * 16}")) - left:
                shutil.rmtree(place, ignore_errors=True)
