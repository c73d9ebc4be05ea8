"""Write files whole or not at all, and never over another."""

import errno
import os
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import IO

from ..errors import ScoreError

Content = bytes | Callable[[IO[bytes]], None]  # or what writes it
_ABANDONED_SECONDS = 600
_LONGEST_ON_WINDOWS = 247  # for a folder, and 259 for a file, unless long paths are turned on


def size_name(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"


@contextmanager
def _staged(folder: Path, content: Content) -> Iterator[Path]:
    """A hidden file in `folder` with the whole content, removed unless it is renamed."""
    staged = folder / f".{uuid.uuid4().hex}.part"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        try:
            with staged.open("wb") as file:
                file.write(content) if isinstance(content, bytes) else content(file)
            yield staged
        finally:
            staged.unlink(missing_ok=True)
    except OSError as error:
        raise ScoreError(_explained(error, folder, staged)) from None


def _explained(error: OSError, folder: Path, staged: Path) -> str:
    named = [Path(name) for name in (error.filename, error.filename2) if name]
    if isinstance(error, PermissionError) and len(named) == 2:  # Windows locks open files
        held = named[1] if named[0] == staged else named[0]
        return (
            f"Could not replace {held}: {error.strerror}. "
            "Close it in any program that has it open, and run again."
        )
    longest = max((len(str(path.absolute())) for path in named), default=0)
    # Windows says of a path that is too long only that it is not there.
    is_past_windows = os.name == "nt" and longest > _LONGEST_ON_WINDOWS
    if error.errno == errno.ENAMETOOLONG or (is_past_windows and error.errno == errno.ENOENT):
        return (
            f"Could not write to {folder}: a path of {longest} characters is too long for this "
            "system. Choose a shorter folder or name."
        )
    return (
        f"Could not write to {folder}: {error.strerror}. Free some space or choose another folder."
    )


def require_writable(folder: Path) -> None:
    """Fail before a long job rather than after it, and sweep up after one that was killed."""
    with _staged(folder, b""):
        for part in folder.glob(f".{'[0-9a-f]' * 32}.part"):
            with suppress(OSError):
                if part.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                    part.unlink()


def _move_to_free_name(file: Path, names: Iterable[str]) -> Path:
    for name in names:
        try:
            file.with_name(name).touch(exist_ok=False)  # claims the name against other writers
        except FileExistsError:
            continue
        try:
            return file.replace(file.with_name(name))
        except OSError:
            file.with_name(name).unlink()
            raise
    raise FileExistsError(0, "no free name")


def write_new(folder: Path, names: Iterable[str], content: Content) -> Path:
    """Write under the first of `names` that is free."""
    with _staged(folder, content) as staged:
        return _move_to_free_name(staged, names)


def write_replacing(path: Path, content: Content) -> None:
    """For files that follow from others, where an older version holds nothing to lose."""
    with _staged(path.parent, content) as staged:
        staged.replace(path)


def write_keeping_old(path: Path, content: bytes) -> Path | None:
    """Write to exactly `path`. A different file already there is renamed, and returned."""
    with _staged(path.parent, content) as staged:
        kept = None
        if path.exists():
            if path.read_bytes() == content:
                return None  # it is left alone, since a program may have it open
            kept = _move_to_free_name(path, (f"{path.stem}-{n}{path.suffix}" for n in count(1)))
        staged.replace(path)
        return kept
