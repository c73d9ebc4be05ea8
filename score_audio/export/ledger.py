"""Export each take once: the store remembers which file it became."""

import json
from pathlib import Path
from threading import Lock
from typing import NamedTuple

from ..runtime.entries import Key
from ..runtime.keys import dated, digest
from ..runtime.store import Store
from ..settings import AUTO, Delivery
from ..takes.keys import entry_of
from ..takes.ranking import Ranking
from ..takes.take import Scored
from .metadata import Tags
from .writer import export

_ONE_AT_A_TIME = Lock()  # or a double click would write two files


class Exported(NamedTuple):
    path: Path
    is_new: bool


def export_once(
    takes: Ranking,
    take: Scored,
    folder: Path,
    delivery: Delivery,
    store: Store,
    tags: Tags,
    coming: int = 1,
) -> Exported:
    """A file that was moved, deleted or changed is written again."""
    assert takes.key
    version, stem = takes.media.version(take), takes.media.stem(take)
    what: list[object] = [version, stem, takes.matched, delivery.as_json()]
    container = takes.media.container(take) if delivery.encoding == AUTO else delivery.container
    if container == "flac":  # or a file that holds the workflow could stand in for one without
        what.append(bool(tags))
    key = Key(entry_of(takes.key).shelf, str(take.id), f"export {digest([what, str(folder)])}")
    with _ONE_AT_A_TIME:
        if kept := store.read(key):
            name, written = json.loads(kept.content)
            if dated(folder / name) == written:
                return Exported(folder / name, is_new=False)
        (path,) = export(takes, [take], folder, delivery, tags, coming)
        store.write({key: json.dumps([path.name, dated(path)]).encode()}, replacing=True)
    return Exported(path, is_new=True)
