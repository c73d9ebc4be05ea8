"""Searches in the store: saved as they grow, and brought back with no model."""

import json
import time
from dataclasses import asdict, dataclass, replace
from typing import Any

from ..diffusion.recipe import Recipe
from ..diffusion.source import Finish
from ..rewards.mix import Column, Mix, Share
from ..runtime.database import AUDIO, PICK, SEARCH, Key
from ..runtime.store import Store
from ..settings import Evolution, Plan
from .media import StoredTakes
from .ranking import Ranking, Search
from .take import Scored, TakeId

SEARCH_KEY = "[0-9a-f]{16}-[0-9a-f]{16}"


@dataclass(frozen=True)
class PastSearch:
    key: str
    time: float
    prompt: str
    model: str
    plan: Plan
    finished: bool
    kept: int  # of its takes
    picks: list[str]


def search_key(shelf: str, name: str) -> str:
    return f"{shelf}-{name}"


def entry_of(search: str) -> Key:
    shelf, _, name = search.partition("-")
    return Key(shelf, name, SEARCH)


def save(store: Store, ranking: Ranking) -> None:
    """Running a finished search again never shortens it, even if that run is cancelled."""
    search = ranking.search
    assert search
    key = entry_of(search.key)
    if not search.finished and (kept := store.read(key)) and json.loads(kept.content)["finished"]:
        return
    content = {
        "time": time.time(),
        "request": search.request,
        "prompt": ranking.prompt,
        "recipe": search.recipe.as_json(),
        "exact": search.recipe.exact,
        "plan": asdict(search.plan),
        "nfe": search.nfe,
        "finished": search.finished,
        "mix": asdict(ranking.mix),
        "takes": [vars(take) | {"id": str(take.id)} for take in ranking.ranked],
    }
    store.write({key: json.dumps(content).encode()}, replacing=True)


def recall(store: Store, key: str, finish: Finish) -> Ranking | None:
    """A search with those of its takes that are still kept. `finish` is that of its sound."""
    if (kept := store.read(entry := entry_of(key))) is None:
        return None
    saved = json.loads(kept.content)
    media, takes = StoredTakes(store, entry.shelf, finish), list(map(_take, saved["takes"]))
    left = [take for take in takes if take.rejection or media.has(take)]
    if all(take.rejection for take in left):
        return None
    store.touch([entry.shelf])
    store.watch(entry.shelf)
    recipe, plan = Recipe.from_json(saved["prompt"], saved["recipe"], saved["exact"]), _plan(saved)
    search = Search(key, saved["request"], recipe, plan, saved["nfe"], 0, saved["finished"], True)
    ranking = Ranking(left, _mix(saved["mix"]), recipe.prompt, plan.matched, media, search)
    if lost := len(takes) - len(left):
        return ranking.noting(f"{lost} of this search's takes have left the store.")
    return ranking


def past_searches(store: Store) -> list[PastSearch]:
    """The latest first."""
    audio, picks = ({key[:2] for key in store.keys(kind)} for kind in (AUDIO, PICK))
    found = []
    for key in store.keys(SEARCH):
        if kept := store.read(key):
            saved = json.loads(kept.content)
            takes = {(key.shelf, take["id"]) for take in saved["takes"]}
            about = saved["time"], saved["prompt"], saved["recipe"]["model"], _plan(saved)
            left = len(takes & audio), sorted(take for _, take in takes & picks)
            found.append(PastSearch(search_key(*key[:2]), *about, saved["finished"], *left))
    return sorted(found, key=lambda search: -search.time)


def _take(saved: dict[str, Any]) -> Scored:
    take = Scored(**saved)
    return replace(
        take, id=TakeId.parse(saved["id"]), parts=tuple(take.parts), flaws=tuple(take.flaws)
    )


def _plan(search: dict[str, Any]) -> Plan:
    evolution = search["plan"]["evolution"]
    levels = {"levels": tuple(evolution["levels"])}
    return Plan(**search["plan"] | {"evolution": Evolution(**evolution | levels)})


def _mix(saved: dict[str, Any]) -> Mix:
    columns = (
        Column(**column | {"shares": tuple(Share(*share) for share in column["shares"])})
        for column in saved["columns"]
    )
    return Mix(tuple(columns), saved["by_rank"], saved["matcher"])
