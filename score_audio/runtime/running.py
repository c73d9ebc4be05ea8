"""Which shelves a search is working on, in any process.

Each search holds a lock on a file. The system lets go of it however the process ends, whereas a
process id may be used again, and means nothing in another container.
"""

import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

_FOLDER = "running"


def _turn(store: Path) -> FileLock:
    """Without it, a new file could be taken for a dead search's before its lock is held."""
    return FileLock(store / f"{_FOLDER}.lock")


@contextmanager
def marked_as_running(store: Path, shelf: str) -> Iterator[None]:
    file = store / _FOLDER / f"{shelf}.{uuid.uuid4().hex[:8]}"
    with ExitStack() as held:
        with suppress(OSError), _turn(store):  # the store has its own remark on a full disk
            file.parent.mkdir(exist_ok=True)
            held.callback(_remove, file)
            held.enter_context(FileLock(file))
        yield


def running_shelves(store: Path) -> set[str]:
    """It also removes the files that killed searches left."""
    found = set()
    with _turn(store):
        for file in (store / _FOLDER).glob("*"):
            try:
                with FileLock(file, timeout=0):
                    pass
            except Timeout:
                found.add(file.stem)
            else:
                _remove(file)
    return found


def _remove(file: Path) -> None:
    with suppress(OSError):
        file.unlink()
