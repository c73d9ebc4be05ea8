"""The listener's pick: as a workflow saves it, and as the store keeps its take for good."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from ..diffusion.recipe import TAKE_PREFIX, SourceName
from ..diffusion.source import Finish
from ..errors import MALFORMED, ScoreError
from ..runtime.entries import PICK, Key
from ..runtime.keys import digest
from ..runtime.store import Store
from . import history
from .ear import by_ear
from .feedback import Feedback
from .keys import SEARCH_KEY, entry_of
from .media import StoredTakes
from .ranking import Ranking
from .take import Scored
from .variations import variations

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

    def recall(self, store: Store, finish: Finish | None = None) -> "Choice | None":
        """The very take that was heard, in its own search, if the store still has it."""
        takes = history.recall(store, self.search, finish) if self.search else None
        take = takes and takes.find(self.take)
        return Choice(takes, take) if takes and take and takes.media.has(take) else None


class Choice(NamedTuple):
    takes: Ranking
    take: Scored


@dataclass(frozen=True)
class Audition:
    """Ranked takes with the listener's choice, which may belong to an earlier search."""

    takes: Ranking
    picked: Choice | None = None
    is_pick_lost: bool = False
    variation_count: int = 1
    judged: Ranking | None = None  # the takes before any thumbs, for a further panel

    @property
    def chosen(self) -> Choice:
        return self.picked or Choice(self.takes, self.takes.best)

    def by_ear(self, said: Mapping[str, Feedback]) -> "Audition":
        def tuned(takes: Ranking) -> Ranking:
            return by_ear(takes, said.get(takes.sound_key, Feedback()).thumbs)

        heard = replace(self, takes=tuned(self.takes), judged=self.takes)
        if self.picked is None:
            return heard
        own = heard.takes if self.picked.takes is self.takes else tuned(self.picked.takes)
        take = own.find(str(self.picked.take.id))
        return replace(heard, picked=Choice(own, take) if take else None)

    @cached_property
    def variations(self) -> list[Choice]:
        takes, first = self.chosen
        return [Choice(takes, take) for take in variations(takes, self.variation_count, first)]


def audition(takes: Ranking, pick: Pick | None, store: Store, variation_count: int = 1) -> Audition:
    """A pick is found by its key. Only if the store lacks it does a remake of its name count."""
    if pick is None:
        return Audition(takes, variation_count=variation_count)
    take = takes.find(pick.take) if pick.sound == takes.sound_key else None
    here = Choice(takes, take) if take else None
    shelves = {entry_of(key).shelf for key in (pick.search, takes.key) if key}
    picked = here if here and len(shelves) == 1 else pick.recall(store) or here
    if picked and picked.takes.key:
        mark_picked(store, picked.takes.key, pick.take)
    return Audition(takes, picked, picked is None, variation_count)


def mark_picked(store: Store, search: str, take: str, picked: bool = True) -> bool:
    """A picked or starred take is never dropped. False if that could not be saved."""
    store.reconnect()
    key = Key(entry_of(search).shelf, take, PICK)
    if picked:
        store.write({key: b"{}"})
    else:
        store.remove(key)
    return store.is_keeping


def picked_among(store: Store, search: str) -> list[str]:
    return [key.item for key in store.keys(PICK) if key.shelf == entry_of(search).shelf]


def take_name(takes: Ranking, take: Scored) -> SourceName | None:
    """What an edit calls a generated take, whose samples differ by rounding between machines."""
    if not isinstance(takes.media, StoredTakes):
        return None
    name = TAKE_PREFIX + digest([takes.sound_key, str(take.id), takes.matched])
    return SourceName(name, takes.media.shelf)
