"""The listener's pick: as a workflow saves it, and as the store keeps its take for good."""

import json
import re
from dataclasses import dataclass, replace

from ..diffusion.recipe import TAKE_PREFIX, SourceName
from ..errors import MALFORMED, ScoreError
from ..runtime.database import AUDIO, PICK, Key
from ..runtime.keys import digest
from ..runtime.store import Store
from .history import SEARCH_KEY, entry_of
from .media import OwnAudio, StoredTakes
from .ranking import Ranking
from .take import Scored

VERSION = 2


@dataclass(frozen=True)
class Pick:
    take: str
    sound: str  # its recipe's key
    search: str | None = None  # its key in the store
    holds: bool = False  # a new α is to start no new search

    @staticmethod
    def parse(text: str) -> "Pick | None":
        if not text.strip():
            return None
        try:
            saved = json.loads(text)
            if saved["version"] > VERSION:
                raise ScoreError("This pick was saved by a newer release of SCORE. Update it.")
            pick = Pick(str(saved["take"]), str(saved["sound"]))
            if saved["version"] < 2 or saved["search"] is None:  # version 1 hashed the graph
                return pick
            if not re.fullmatch(SEARCH_KEY, saved["search"]):
                raise ValueError("no key")
            return replace(pick, search=saved["search"], holds=bool(saved["holds"]))
        except MALFORMED:
            raise ScoreError("The saved pick is damaged. Clear it and pick again.") from None

    def fits(self, sound_key: str, media: StoredTakes | OwnAudio) -> bool:
        """Whether its name means the take that was heard. A remake counts only if that is lost."""
        if self.search and isinstance(media, StoredTakes):
            heard = Key(entry_of(self.search).shelf, self.take, AUDIO)
            if heard.shelf != media.shelf and media.store.has(heard):
                return False
        return self.sound == sound_key


def with_pick(takes: Ranking, pick: Pick | None) -> Ranking:
    """The takes with `picked` set, unless the pick belongs to another sound."""
    if pick is None or not pick.fits(takes.sound_key, takes.media):
        return takes
    picked = next((take for take in takes.usable if str(take.id) == pick.take), None)
    if picked and takes.search and isinstance(takes.media, StoredTakes):
        mark_picked(takes.media.store, takes.search.key, pick.take)
    return replace(takes, picked=picked)


def mark_picked(store: Store, search: str, take: str, picked: bool = True) -> bool:
    """A picked take is never dropped. False if it is not on disk."""
    store.reconnect()
    shelf = entry_of(search).shelf
    if not store.has(Key(shelf, take, AUDIO)):
        return False
    if picked:
        store.write({Key(shelf, take, PICK): b"{}"})
    else:
        store.remove(Key(shelf, take, PICK))
    return store.is_keeping


def take_name(takes: Ranking, take: Scored) -> SourceName | None:
    """What an edit calls a generated take, whose samples differ by rounding between machines."""
    if not isinstance(takes.media, StoredTakes):
        return None
    name = TAKE_PREFIX + digest([takes.sound_key, str(take.id), takes.matched])
    return SourceName(name, takes.media.shelf)
