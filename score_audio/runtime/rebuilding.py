"""Replace a damaged index with a new one, from the picks' copies and the rows that can be read."""

import re
import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from filelock import FileLock

from .database import INDEX, NEEDS_OF_VERSION_1, PICKS, TENSORS
from .guarded import GuardedDatabase

_SET_ASIDE = "damaged-"
_UNREADABLE_ROWS = 20_000  # one after another, before the rest of the table is given up


def is_damage(error: BaseException) -> bool:
    """As against a store that is locked, full or from a newer release."""
    if type(error) in (sqlite3.DatabaseError, sqlite3.IntegrityError):
        return True
    signs = "no such (table|column)|has no column|unsupported file format|Could not decode"
    return isinstance(error, sqlite3.OperationalError) and bool(re.search(signs, str(error)))


def set_aside(folder: Path) -> list[Path]:
    """What was left of damaged stores, which may be the only copy of a pick."""
    return sorted(folder.glob(f"{_SET_ASIDE}{'[0-9]' * 19}"))


def rebuilt(folder: Path) -> GuardedDatabase:
    with FileLock(folder / "rebuilding.lock"):
        return _if_sound(folder) or _rebuilt(folder)  # another process may have been first


def _if_sound(folder: Path) -> GuardedDatabase | None:
    try:
        with closing(sqlite3.connect(folder / INDEX)) as index:
            is_sound = index.execute("PRAGMA integrity_check(1)").fetchall() == [("ok",)]
        if is_sound:
            (database := GuardedDatabase(folder)).mend()
            return database
    except sqlite3.Error as error:
        if not is_damage(error):
            raise
    return None


def _rebuilt(folder: Path) -> GuardedDatabase:
    had_copies = (folder / PICKS).is_dir()  # a store of version 1 has none
    (aside := folder / f"{_SET_ASIDE}{time.time_ns()}").mkdir()
    try:
        for file in sorted(folder.glob(f"{INDEX}*")):
            file.rename(aside / file.name)
    finally:
        with suppress(OSError):  # it is empty if Windows has the index open in another process
            aside.rmdir()
    database = GuardedDatabase(folder, anew=True)
    database.adopt(_readable_rows(aside / INDEX))
    database.mend(thoroughly=True)
    listed = set(map(database.file_of, database.keys()))
    for file in set(folder.glob(f"{TENSORS}/*/*")) - listed:
        (target := aside / file.relative_to(folder)).parent.mkdir(parents=True, exist_ok=True)
        file.rename(target)
    if had_copies and _are_whole(database):
        shutil.rmtree(aside, ignore_errors=True)
    return database


def _are_whole(database: GuardedDatabase) -> bool:
    keys = map(database.copies.key_in, database.copies.files())
    return all(key and database.read(key) for key in keys)


def _readable_rows(index: Path) -> Iterator[tuple[object, ...]]:
    """A damaged page ends a scan, which then goes on from a later row."""
    query = "SELECT rowid, * FROM entries WHERE rowid > ? ORDER BY rowid LIMIT 1"
    last, failures = 0, 0
    with closing(sqlite3.connect(index)) as sql:
        with suppress(sqlite3.Error):
            yield from sql.execute(NEEDS_OF_VERSION_1).fetchall()
        while failures < _UNREADABLE_ROWS:
            try:
                found = sql.execute(query, [last]).fetchone()
            except sqlite3.Error:
                last, failures = last + 1, failures + 1
                continue
            if found is None:
                return
            last, failures = max(found[0], last + 1), 0
            if list(map(type, found[1:6])) == [str, str, str, int, int]:
                yield found[1:]
