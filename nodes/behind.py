"""What decides a native model's takes, though no widget shows it: files, and conditioning."""

import os
import uuid
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import folder_paths
from torch import Tensor

from ..score_audio.runtime.keys import dated, digest
from ..score_audio.runtime.weights import checksum

_first_seen: dict[Path, str] = {}


def files_behind(texts: Iterable[str]) -> list[str]:
    """A version of each model file or input file that one of these widget values names."""
    return sorted(_version(path) for text in texts for path in files_named(text))


def files_named(text: str) -> set[Path]:
    kinds = folder_paths.folder_names_and_paths
    folders = [
        folder_paths.get_input_directory(),
        *(f for paths, _ in kinds.values() for f in paths),
    ]
    # Unlike pathlib's, this check raises nothing for a prompt that is too long to be a name.
    return set(filter(os.path.isfile, (Path(folder, text) for folder in folders)))


def _version(path: Path) -> str:
    """The host's loaders keep a file's old weights after it changes, or may load the new ones.

    Which it is cannot be known until a restart, so until then no takes are reused.
    """
    now = dated(path)
    return now if _first_seen.setdefault(path, now) == now else uuid.uuid4().hex


def conditioning_of(guider: Any, sigmas: Tensor) -> str:
    """A node such as a random wildcard changes it while the graph stays the same."""
    leaves = list(_leaves([guider.original_conds, sigmas]))
    plain = [leaf for leaf in leaves if isinstance(leaf, int | float | str)]
    return digest([plain, checksum(leaf for leaf in leaves if isinstance(leaf, Tensor))])


def _leaves(value: object) -> Iterator[object]:
    if isinstance(value, Mapping | list | tuple):
        for part in value.values() if isinstance(value, Mapping) else value:
            yield from _leaves(part)
    else:
        yield value
