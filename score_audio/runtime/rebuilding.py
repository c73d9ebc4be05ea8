"""Replace a damaged index with a new one, from the picks' copies and the rows that can be read."""

import os
import re
import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from filelock import FileLock

from .database import INDEX, NEEDS_OF_VERSION_1, TENSORS, is_consistent
from .entries import PICK, Key
from .guarded import GuardedDatabase
from .pick_copies import PickCopies

# A damaged index can also give text that cannot be decoded, and values of any type.
FAULTS = (sqlite3.Error, OSError, ValueError, TypeError)
_SET_ASIDE = "damaged-"
_UNREADABLE_ROWS = 20_000  # one after another, before the rest of the table is given up


def is_damage(error: BaseException) -> bool:
    """As against a store that is locked, full or from a newer release."""
    if type(error) in (sqlite3.DatabaseError, sqlite3.IntegrityError):
        return True
    if isinstance(error, TypeError | ValueError):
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
            is_sound = is_consistent(index)
        if is_sound:
            (database := GuardedDatabase(folder)).mend()
            return database
    except FAULTS as error:
        if not is_damage(error):
            raise
    return None


def _rebuilt(folder: Path) -> GuardedDatabase:
    had_copies = PickCopies(folder).marker.exists()  # a store of version 1 has none
    (aside := folder / f"{_SET_ASIDE}{time.time_ns()}").mkdir()
    try:
        for file in sorted(folder.glob(f"{INDEX}*")):
            file.rename(aside / file.name)
    finally:
        with suppress(OSError):  # it is empty if Windows has the index open in another process
            aside.rmdir()
    files = set(folder.glob(f"{TENSORS}/*/*"))
    for file in () if had_copies else files:  # any of them may be a pick's, and be cleared later
        _keep_in(aside, file)
    database = GuardedDatabase(folder, anew=True)
    database.adopt(_readable_rows(aside / INDEX))
    database.adopt_takes([] if had_copies else _listed_picks(aside / INDEX))
    database.mend(thoroughly=True)
    is_safe = had_copies and _are_whole(database)
    for file in files - set(map(database.file_of, database.keys())):
        if not is_safe:
            _keep_in(aside, file)
        with suppress(OSError):  # being read on Windows; `clear` gets it
            file.unlink()
    if is_safe:
        shutil.rmtree(aside, ignore_errors=True)
    return database


def _keep_in(aside: Path, file: Path) -> None:
    if not (target := aside / file.relative_to(aside.parent)).exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            os.link(file, target)
        except OSError:  # FAT has no links
            shutil.copyfile(file, target)


def _are_whole(database: GuardedDatabase) -> bool:
    keys = map(database.copies.key_in, database.copies.files())
    return all(key and database.read(key) for key in keys)


def _listed_picks(index: Path) -> list[Key]:
    """From the table's own index of its keys, which outlives a lost row."""
    query = f"""SELECT shelf, item, kind FROM entries INDEXED BY sqlite_autoindex_entries_1
        WHERE kind = '{PICK}' AND typeof(shelf) = 'text' AND typeof(item) = 'text'"""
    with suppress(*FAULTS), closing(sqlite3.connect(index)) as sql:
        return list(map(Key._make, sql.execute(query)))
    return []


def _readable_rows(index: Path) -> Iterator[tuple[object, ...]]:
    """A damaged page ends a scan, which then goes on from a later row."""
    query = "SELECT rowid, * FROM entries WHERE rowid > ? ORDER BY rowid LIMIT 1"
    last, failures = 0, 0
    with closing(sqlite3.connect(index)) as sql:
        with suppress(*FAULTS):
            yield from sql.execute(NEEDS_OF_VERSION_1).fetchall()
        while failures < _UNREADABLE_ROWS:
            try:
                found = sql.execute(query, [last]).fetchone()
            except FAULTS:
                last, failures = last + 1, failures + 1
                continue
            if found is None:
                return
            last, failures = max(found[0], last + 1), 0
            if list(map(type, found[1:6])) == [str, str, str, int, int] and len(found) == 7:
                yield found[1:]
