"""The take store: finished work, kept by key. Whatever happens to its folder, work goes on."""

import math
import os
import shutil
import sqlite3
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from functools import cache
from pathlib import Path
from threading import RLock
from typing import TypeVar

from ..errors import ScoreError, first_line
from .database import Database
from .entries import NEEDS, PICK, SEARCH, Kept, Key
from .guarded import GuardedDatabase
from .pick_copies import PickCopies
from .rebuilding import FAULTS, is_damage, rebuilt, set_aside
from .running import marked_as_running, running_shelves

Result = TypeVar("Result")

DEFAULT_GIGABYTES = 10
_TEMPORARY_BYTES = 2**29


class Store:
    """What cannot go into `folder` is held until it can, or until the process ends."""

    def __init__(
        self, folder: Path | None = None, max_bytes: float = DEFAULT_GIGABYTES * 1e9
    ) -> None:
        self.folder, self.max_bytes = folder, max_bytes
        self._lock = RLock()  # ComfyUI's server and its worker share one store
        self._disk: GuardedDatabase | None = None
        self._copies = PickCopies(folder) if folder else None
        self._temporary = Database(None)
        self._trouble: str | None = None  # why the folder cannot be written
        self._in_use: set[str] = set()
        self._losses = 0
        self._is_mended = False
        self._damage: str | None = None  # what to tell of an index that was rebuilt
        self._has_told_damage = False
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
        self._has_told_damage = bool(self._damage)
        return self._damage

    @property
    def set_aside(self) -> list[Path]:
        return set_aside(self.folder) if self.folder else []

    def reconnect(self) -> None:
        """Try the folder again, and save there what had to wait."""
        if self.folder is None:
            return
        with self._lock:
            try:
                self._connect(self.folder)
            except FAULTS as error:
                self._recover(error)

    def _connect(self, folder: Path) -> None:
        if self._disk and not self._disk.is_in_place:
            self.close()
        self._disk = self._disk or GuardedDatabase(folder)
        for key in self._temporary.keys():  # noqa: SIM118
            if kept := self._temporary.read(key):
                self._disk.write({key: kept.content}, replacing=key.kind.startswith(SEARCH))
            self._temporary.remove(key)
        if not self._is_mended:
            self._disk.mend()
        self._is_mended, self._trouble = True, None

    def close(self) -> None:
        """Let go of the folder until the next `reconnect`."""
        if self._disk:
            self._disk.close()
        self._disk, self._is_mended = None, False

    def _recover(self, error: Exception) -> bool:
        """True if the store can be used again."""
        assert self.folder
        self._trouble, self._is_mended = _reason(error), False
        if not is_damage(error):
            return False
        self.close()
        before = self.set_aside
        try:
            self._disk = rebuilt(self.folder)
            self._connect(self.folder)
            picks = len(self._disk.keys(PICK))
        except FAULTS as second:
            self._trouble = f"its index is damaged, and rebuilding it failed: {_reason(second)}"
            return False
        self._losses += 1
        self._damage = (
            "The take store's index was damaged, and has been rebuilt. "
            f"It has {picks} picked take{'s' * (picks != 1)}; other takes may be made again."
        )
        if left := [aside for aside in self.set_aside if aside not in before]:
            self._damage += f" If a pick is missing, keep {left[0]}, which may be its only copy."
        return True

    def _on_disk(self, action: Callable[[Database], Result]) -> Result | None:
        """If the index turns out to be damaged, the action is done again on a new one."""
        with self._lock:
            if self._disk and not self._disk.is_in_place:
                self.reconnect()
            for _ in range(2):
                try:
                    return action(self._disk) if self._disk else None
                except FAULTS as error:
                    if not self._recover(error):
                        break
            return None

    def _change(self, action: Callable[[Database], object]) -> None:
        with self._lock:
            action(self._temporary)
            if self.is_keeping:
                self._on_disk(action)

    def begin(self) -> None:
        """A job starts. What it uses from now on is not dropped to make room for its own work."""
        with self._lock:
            if self._has_told_damage:
                self._damage, self._has_told_damage = None, False
            self.reconnect()
            self._change(Database.begin)

    @contextmanager
    def running(self, shelf: str) -> Iterator[None]:
        """Meanwhile, no process drops this shelf to make room."""
        folder = self.folder if self.is_keeping else None
        with marked_as_running(folder, shelf) if folder else nullcontext():
            yield

    def is_running(self, shelf: str) -> bool:
        with suppress(OSError):
            return self.folder is not None and shelf in running_shelves(self.folder)
        return False

    def touch(self, shelves: Collection[str]) -> None:
        self._change(lambda database: database.touch(shelves))

    def depend(self, shelf: str, needed: str) -> None:
        """`needed` is not dropped while anything is left of `shelf`."""
        self.write({Key(shelf, needed, NEEDS): b""})

    @property
    def _copies_in_need(self) -> PickCopies | None:
        """While the index cannot be used, picks come straight from their copies."""
        return None if self.is_keeping else self._copies

    def has(self, key: Key) -> bool:
        with self._lock:
            if self._on_disk(lambda disk: disk.has(key)) or self._temporary.has(key):
                return True
            return self._copies_in_need is not None and self._copies_in_need.has(key)

    def keys(self, kind: str) -> list[Key]:
        with self._lock:
            found = (self._on_disk(lambda disk: disk.keys(kind)) or []) + self._temporary.keys(kind)
            if copies := self._copies_in_need:
                found += [key for key in copies.keys() if key.kind == kind]  # noqa: SIM118
            return list(dict.fromkeys(found))

    def read(self, key: Key) -> Kept | None:
        with self._lock:
            kept = self._temporary.read(key) or self._on_disk(lambda disk: disk.read(key))
            if kept is None and (copies := self._copies_in_need):
                return copies.read(key)
            return kept

    def write(self, entries: Mapping[Key, bytes], replacing: bool = False) -> list[Kept]:
        """Of two processes that make the same take, both go on with the one that came first."""
        with self._lock:
            if self.is_keeping and (
                kept := self._on_disk(lambda disk: disk.write(entries, replacing))
            ):
                self._on_disk(lambda disk: disk.trim(self.max_bytes))
                return kept
            try:
                self._temporary.trim(_TEMPORARY_BYTES)
                return self._temporary.write(entries, replacing)
            except (sqlite3.OperationalError, sqlite3.DataError, OverflowError):
                raise ScoreError(
                    "There is no room for these takes, even in the temporary folder. "
                    "Free some disk space, and run again to go on from here."
                ) from None

    def remove(self, key: Key) -> None:
        self._change(lambda database: database.remove(key))

    def clear(self, picks_too: bool = False) -> None:
        """It is tried on a full disk too, since it makes room."""
        with self._lock:
            self._temporary.clear(picks_too)
            self._trouble = None if self._disk else self._trouble
            self._on_disk(lambda disk: disk.clear(picks_too))
        for aside in self.set_aside if picks_too else ():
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


def _reason(error: Exception) -> str:
    return getattr(error, "strerror", None) or first_line(error)


def named_folder() -> Path | None:
    named = os.environ.get("SCORE_AUDIO_STORE", "").strip(' "')
    return Path(named).expanduser().absolute() if named else None


def open_store(usual_folder: Path, below: str = "") -> Store:
    """The process's one store in that folder, unless SCORE_AUDIO_STORE names another."""
    typed = os.environ.get("SCORE_AUDIO_STORE_GB", "").strip() or str(DEFAULT_GIGABYTES)
    gigabytes = math.nan
    with suppress(ValueError):
        gigabytes = float(typed)
    if not gigabytes > 0:
        raise ScoreError(f'SCORE_AUDIO_STORE_GB must be a number above 0, such as 2.5: "{typed}".')
    store = _opened(Path(named_folder() or usual_folder, below).absolute(), os.getpid())
    store.max_bytes = gigabytes * 1e9
    return store


@cache
def _opened(folder: Path, process: int) -> Store:
    """A forked process must not use its parent's connection."""
    return Store(folder)
