"""What the store holds: entries, each under a key."""

import zlib
from typing import NamedTuple

AUDIO, LATENT, PICK, SEARCH = "audio", "latent", "pick", "search"  # kinds of entry
# These go with a search, and like it they stay for as long as their shelf has a pick.
SOURCES, WORKFLOW, GRAPH = (f"{SEARCH} {part}" for part in ("sources", "workflow", "graph"))
NEEDS = f"{SEARCH} needs"  # its item is another shelf, which is not dropped before this one


class Key(NamedTuple):
    shelf: str  # a digest; what shares one is dropped together
    item: str  # such as a take
    kind: str


class Kept(NamedTuple):
    content: bytes
    checksum: int


def if_whole(content: object, checksum: int) -> Kept | None:
    if isinstance(content, bytes) and zlib.crc32(content) == checksum:
        return Kept(content, checksum)
    return None
