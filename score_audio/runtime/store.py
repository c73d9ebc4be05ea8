"""The take store: finished work, kept by key. Whatever happens to its folder, work goes on."""

import math
import os
import shutil
import sqlite3
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from threading import RLock
from typing import TypeVar

from ..errors import ScoreError, first_line
from .database import INDEX, SEARCH, TENSORS, Database, Kept, Key

Result = TypeVar("Result")

DEFAULT_GIGABYTES = 10
_SET_ASIDE = "damaged-"
_TEMPORARY_BYTES = 2**29


class Store:
    """What cannot go into `folder` is held until it can, or until the process ends."""

    def __init__(
        self, folder: Path | None = None, max_bytes: float = DEFAULT_GIGABYTES * 1e9
    ) -> None:
        self.folder, self.max_bytes = folder, max_bytes
        self._lock = RLock()  # ComfyUI's server and its worker share one store
        self._disk: Database | None = None
        self._temporary = Database(None)
        self._trouble: str | None = None  # why the folder cannot be written
        self._in_use: set[str] = set()
        self._losses = 0
        self._began = time.time()
        self.reconnect()

    @property
    def is_keeping(self) -> bool:
        return self._trouble is None

    @property
    def remark(self) -> str | None:
        if self._trouble:
            return (
                f"The take store in {self.folder} cannot be written ({self._trouble}), so new "
                "takes are not kept. Mend that, or set SCORE_AUDIO_STORE to another folder."
            )
        if aside := self._set_aside():
            return f"The take store was damaged and begun anew. Delete the old one, {aside[0]}."
        return None

    def _set_aside(self) -> list[Path]:
        return list(self.folder.glob(f"{_SET_ASIDE}{'[0-9]' * 19}")) if self.folder else []

    def reconnect(self) -> None:
        """Try the folder again, and save there what had to wait."""
        if self.folder is None:
            return
        with self._lock:
            try:
                if self._disk and not self._disk.is_in_place:
                    self._close()
                self._disk = self._disk or Database(self.folder)
                for key in self._temporary.keys():  # noqa: SIM118
                    if kept := self._temporary.read(key):
                        self._disk.write({key: kept.content}, replacing=key.kind.startswith(SEARCH))
                    self._temporary.remove(key)
                self._trouble = None
            except (sqlite3.Error, OSError) as error:
                self._give_up(error)

    def _close(self) -> None:
        if self._disk:
            self._disk.close()
        self._disk = None

    def _give_up(self, error: Exception) -> None:
        assert self.folder
        self._trouble = getattr(error, "strerror", None) or first_line(error)
        if type(error) is sqlite3.DatabaseError:  # its subclasses mean a locked or full one
            with suppress(sqlite3.Error, OSError):
                self._start_afresh(self.folder)

    def _start_afresh(self, folder: Path) -> None:
        self._close()
        (aside := folder / f"{_SET_ASIDE}{time.time_ns()}").mkdir()
        for path in [*folder.glob(f"{INDEX}*"), *folder.glob(TENSORS)]:
            path.rename(aside / path.name)
        self._disk, self._trouble = Database(folder), None

    def _on_disk(self, action: Callable[[Database], Result]) -> Result | None:
        with self._lock:
            try:
                if self._disk and not self._disk.is_in_place:
                    self.reconnect()
                return action(self._disk) if self._disk else None
            except (sqlite3.Error, OSError) as error:
                self._give_up(error)
                return None

    def _change(self, action: Callable[[Database], object]) -> None:
        with self._lock:
            action(self._temporary)
            if self.is_keeping:
                self._on_disk(action)

    def begin(self) -> None:
        """A job starts. What it uses from now on is not dropped to make room for its own work."""
        with self._lock:
            self._began = time.time()
            self.reconnect()

    @contextmanager
    def running(self, shelf: str) -> Iterator[None]:
        """Meanwhile, no other process drops this shelf to make room."""
        self._change(lambda database: database.set_running(shelf, True))
        try:
            yield
        finally:
            self._on_disk(lambda disk: disk.set_running(shelf, False))
            with self._lock:
                self._temporary.set_running(shelf, False)

    def is_running(self, shelf: str) -> bool:
        return bool(self._on_disk(lambda disk: disk.is_running(shelf)))

    def touch(self, shelves: Collection[str]) -> None:
        self._change(lambda database: database.touch(shelves))

    def depend(self, shelf: str, needed: str) -> None:
        """`needed` is not dropped while anything is left of `shelf`."""
        self._change(lambda database: database.depend(shelf, needed))

    def has(self, key: Key) -> bool:
        with self._lock:
            return bool(self._on_disk(lambda disk: disk.has(key))) or self._temporary.has(key)

    def keys(self, kind: str) -> list[Key]:
        with self._lock:
            return (self._on_disk(lambda disk: disk.keys(kind)) or []) + self._temporary.keys(kind)

    def read(self, key: Key) -> Kept | None:
        with self._lock:
            return self._temporary.read(key) or self._on_disk(lambda disk: disk.read(key))

    def write(self, entries: Mapping[Key, bytes], replacing: bool = False) -> list[Kept]:
        """Of two processes that make the same take, both go on with the one that came first."""
        with self._lock:
            if self.is_keeping and (
                kept := self._on_disk(lambda disk: disk.write(entries, replacing))
            ):
                self._on_disk(lambda disk: disk.trim(self.max_bytes, self._began))
                return kept
            try:
                self._temporary.trim(_TEMPORARY_BYTES, self._began)
                return self._temporary.write(entries, replacing)
            except (sqlite3.OperationalError, sqlite3.DataError, OverflowError):
                raise ScoreError(
                    "There is no room for these takes, even in the temporary folder. "
                    "Free some disk space, and run again to go on from here."
                ) from None

    def remove(self, key: Key) -> None:
        self._change(lambda database: database.remove(key))

    def clear(self, picks_too: bool = False) -> None:
        self._change(lambda database: database.clear(picks_too))
        for aside in self._set_aside() if picks_too else ():
            shutil.rmtree(aside, ignore_errors=True)

    @property
    def size(self) -> int:
        return self._on_disk(lambda disk: disk.size) or 0

    def watch(self, shelf: str) -> None:
        """Count it in `losses` if it is dropped."""
        with self._lock:
            self._in_use.add(shelf)

    def note_loss(self) -> None:
        self._losses += 1

    def losses(self) -> int:
        """Rises when results that this process handed out may have lost their audio."""
        with self._lock:
            left = self._on_disk(lambda disk: disk.undropped(self._in_use)) or set()
            left |= self._temporary.undropped(self._in_use)
            self._losses += len(self._in_use - left)
            self._in_use = left
            return self._losses


def open_store(usual_folder: Path, below: str = "") -> Store:
    """The process's one store in that folder, unless SCORE_AUDIO_STORE names another."""
    named = os.environ.get("SCORE_AUDIO_STORE", "").strip(' "')
    typed = os.environ.get("SCORE_AUDIO_STORE_GB", "").strip() or str(DEFAULT_GIGABYTES)
    gigabytes = math.nan
    with suppress(ValueError):
        gigabytes = float(typed)
    if not gigabytes > 0:
        raise ScoreError(f'SCORE_AUDIO_STORE_GB must be a number above 0, such as 2.5: "{typed}".')
    store = _opened(Path(named or usual_folder, below).expanduser().absolute(), os.getpid())
    store.max_bytes = gigabytes * 1e9
    return store


@cache
def _opened(folder: Path, process: int) -> Store:
    """A forked process must not use its parent's connection."""
    return Store(folder)
