"""Short names for content and for versions of files."""

import hashlib
import json
from pathlib import Path


def digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


def real_path(path: Path) -> Path:
    """Windows cannot say where a path leads on some virtual drives, nor Wine for a long one."""
    try:
        return path.resolve()
    except OSError:
        return path.absolute()


def stamp(path: Path) -> str:
    """Changes when the file is written or replaced, even if its date is put back."""
    try:
        status = path.stat()
    except OSError:  # reading it will say why
        return digest(str(path))
    return digest([str(real_path(path)), status.st_size, status.st_mtime_ns, status.st_ctime_ns])


def dated(path: Path) -> str:
    """Unlike its stamp, this survives a move or a restored backup."""
    try:
        status = path.stat()
    except OSError:
        return ""
    return digest([path.name, status.st_size, status.st_mtime_ns])
