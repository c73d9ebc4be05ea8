"""Searches in the store: saved as they grow, and brought back with no model."""

import json
import time
from base64 import b64decode, b64encode
from dataclasses import asdict, dataclass, replace
from typing import Any

from ..diffusion.recipe import Recipe
from ..diffusion.source import Finish
from ..rewards.mix import Column, Mix, Share
from ..runtime.entries import AUDIO, PICK, SEARCH, Key
from ..runtime.keys import digest
from ..runtime.store import Store
from ..settings import METHODS, Evolution, Plan
from .keys import entry_of, search_key
from .media import OwnAudio, StoredTakes
from .ranking import Ranking, Search
from .sources import keep_sources, kept_finish, kept_own_audio
from .take import Scored, TakeId

_STATE = ("nfe", "finished", "spent", "grown_from", "more_like")


@dataclass(frozen=True)
class PastSearch:
    key: str
    time: float
    prompt: str
    model: str  # empty for a ranking of the user's own audio
    method: str  # such as "Refine 16" or "replace, Best-of-N 8"
    seed: int | None
    finished: bool
    kept: int  # of its takes
    picks: dict[str, str]  # a take's number, or a file's name, by its id


def save(store: Store, ranking: Ranking) -> None:
    """Running a search again never shortens it, even if that run is cancelled."""
    assert ranking.key
    key, search = entry_of(ranking.key), ranking.search
    earlier = store.read(key) if search and not search.finished else None
    if earlier and len(json.loads(earlier.content)["takes"]) >= len(ranking.ranked):
        return
    content = {
        "time": time.time(),
        "prompt": ranking.prompt,
        "matched": ranking.matched,
        "mix": asdict(ranking.mix),
        "notes": ranking.notes,
        "takes": [
            vars(take) | {"id": str(take.id), "timbre": b64encode(take.timbre).decode()}
            for take in ranking.ranked
        ],
    }
    if search:
        content["search"] = {
            **{name: getattr(search, name) for name in ("request", *_STATE)},
            "recipe": search.recipe.as_json(),
            "exact": search.recipe.exact,
            "plan": asdict(search.plan),
        }
    elif isinstance(ranking.media, OwnAudio):
        content["names"] = ranking.media.names
    store.write({key: json.dumps(content).encode()}, replacing=True)


def save_ranked(store: Store, ranking: Ranking) -> Ranking:
    """A ranking of the user's own audio. Those of one prompt share a shelf, and so their picks."""
    judged = sorted([str(take.id), take.parts, take.scores] for take in ranking.ranked)
    key = search_key(ranking.sound_key, digest([judged, ranking.matched]))
    save(store, ranking := replace(ranking, key=key))
    keep_sources(store, ranking)
    return ranking


def recall(store: Store, key: str, finish: Finish | None = None) -> Ranking | None:
    """A search with those of its takes that are still kept.

    `finish` is that of its sound, if that is at hand. No take is read until it is needed.
    """
    if (kept := store.read(entry := entry_of(key))) is None:
        return None
    saved = json.loads(kept.content)
    store.touch([entry.shelf])
    about = _mix(saved["mix"]), saved["prompt"], saved["matched"]
    takes, found = [_take(take, "search" in saved) for take in saved["takes"]], saved.get("search")
    if found is None:
        own = kept_own_audio(store, entry)
        # Version 1 saved its remarks on the store too, and one advised deleting picks.
        notes = tuple(note for note in saved["notes"] if not note.startswith("The take store "))
        return Ranking(takes, *about, own, None, key, notes) if own else None
    recipe = Recipe.from_json(saved["prompt"], found["recipe"], found["exact"])
    media = StoredTakes(store, entry.shelf, finish or kept_finish(store, entry, recipe))
    left = [take for take in takes if take.rejection or store.has(media.key(take.id, AUDIO))]
    if all(take.rejection for take in left):
        return None
    state = {name: found[name] for name in _STATE if name in found}
    state["more_like"] = tuple(state.get("more_like", ()))
    lost = len(takes) - len(left)
    search = Search(found["request"], recipe, _plan(found), recalled=True, lost=lost, **state)
    return Ranking(left, *about, media, search, key)


def past_searches(store: Store) -> list[PastSearch]:
    """The latest first. One that was asked for more is listed only as it has grown."""
    audio, picked = ({key[:2] for key in store.keys(kind)} for kind in (AUDIO, PICK))
    found, outgrown = {}, set()
    for key in store.keys(SEARCH):
        if kept := store.read(key):
            saved = json.loads(kept.content)
            summary, search = _summary(key, saved, audio, picked), saved.get("search", {})
            root, more = search.get("grown_from") or summary.key, tuple(search.get("more_like", ()))
            found[root, more] = summary
            outgrown |= {(root, more[:length]) for length in range(len(more))}
    latest = (summary for name, summary in found.items() if name not in outgrown)
    return sorted(latest, key=lambda search: -search.time)


def _summary(
    key: Key, saved: dict[str, Any], audio: set[tuple[str, str]], picked: set[tuple[str, str]]
) -> PastSearch:
    numbers = {take["id"]: str(take["number"]) for take in saved["takes"]}
    labels = saved.get("names", numbers)
    picks = {id_: labels[id_] for id_ in numbers if (key.shelf, id_) in picked}
    about = search_key(key.shelf, key.item), saved["time"], saved["prompt"]
    if (search := saved.get("search")) is None:
        return PastSearch(*about, "", "your audio", None, True, len(numbers), picks)
    plan, recipe = search["plan"], search["recipe"]
    method = f"{METHODS.get(plan['method'], plan['method'])} {plan['budget']}"
    method = f"{recipe['edit']['mode']}, {method}" if "edit" in recipe else method
    shares = saved["mix"]["columns"][0]["shares"]
    if shares and any(take["round"] > 0 for take in saved["takes"]):  # α steered it
        method += f" at α {Share(*shares[-1]).alpha:g}"
    kept = sum((key.shelf, id_) in audio for id_ in numbers)
    return PastSearch(
        *about, recipe["model"], method, plan["seed"], search["finished"], kept, picks
    )


def _take(saved: dict[str, Any], is_generated: bool) -> Scored:
    id_ = TakeId.parse(saved["id"]) if is_generated else saved["id"]
    lists = {name: tuple(saved[name]) for name in ("parts", "flaws", "waveform")}
    fields: dict[str, Any] = saved | lists | {"id": id_}
    fields["timbre"] = b64decode(saved.get("timbre", ""))
    return Scored(**fields)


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
