"""The user's audio behind a search, kept so that its takes can be exported with no run."""

import json
from base64 import b64decode, b64encode
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..audio.clip import Clip
from ..audio.origin import Origin
from ..diffusion.recipe import Recipe
from ..diffusion.source import Finish
from ..editing.bed import BedFinish
from ..editing.one_shot import OneShotFinish
from ..editing.patch import PatchFinish
from ..editing.regions import Region
from ..editing.vary import VaryFinish
from ..errors import ScoreError
from ..runtime.entries import SOURCES, Key
from ..runtime.keys import digest
from ..runtime.store import Store
from ..settings import OneShot
from .keys import entry_of
from .media import NO_SOURCE, KeptClip, OwnAudio, OwnFile, clip_as_bytes
from .ranking import Ranking

_RECORDING = "recording"  # a kind of entry, on a shelf that all its searches share


class _WithoutSource(Finish):
    """An edit's takes can be heard in their window, but not put back into the recording."""

    def deliver(self, take: Clip, matched: bool) -> Clip:
        raise ScoreError(NO_SOURCE)


def keep_sources(store: Store, ranking: Ranking) -> None:
    """A ranked file is only named, not copied."""
    assert ranking.key
    entry, media, content = entry_of(ranking.key), ranking.media, dict[str, Any]()

    def kept(clip: Clip, shelf: str) -> dict[str, Any]:
        if not store.read(key := Key(shelf, "", _RECORDING)):
            store.write({key: clip_as_bytes(clip)})
        store.depend(entry.shelf, shelf)
        origin = clip.origin and _origin_as_json(clip.origin)
        flags = {"loops": clip.loops, "keeps_level": clip.keeps_level}
        return {"shelf": shelf, "origin": origin, **flags}

    if isinstance(media, OwnAudio):
        content["names"], content["clips"] = media.names, {}
        for id_, clip in media.clips.items():
            if isinstance(clip, Clip):
                content["clips"][id_] = kept(clip, digest(["wired", id_.partition(":")[0]]))
            elif isinstance(clip, OwnFile):
                content["clips"][id_] = {"path": str(clip.path), "version": clip.version}
    elif isinstance(finish := media.finish, PatchFinish | VaryFinish) and ranking.search:
        recipe = ranking.search.recipe
        content["recording"] = kept(finish.recording, digest([recipe.edited, recipe.exact]))
        if isinstance(finish, PatchFinish):
            spans = finish.region.window, finish.region.hole, finish.changed
            content |= {
                "spans": [[span.start, span.stop] for span in spans],
                "region": [finish.region.fade, finish.region.rows, finish.region.loops],
                "boost": finish.boost,
            }
    if content:
        store.write({entry._replace(kind=SOURCES): json.dumps(content).encode()}, replacing=True)


def _saved(store: Store, search: Key) -> dict[str, Any] | None:
    kept = store.read(search._replace(kind=SOURCES))
    return json.loads(kept.content) if kept else None


def kept_own_audio(store: Store, search: Key) -> OwnAudio | None:
    if (saved := _saved(store, search)) is None:
        return None
    clips = {
        id_: OwnFile(Path(each["path"]), each["version"])
        if "path" in each
        else _kept_clip(store, each)
        for id_, each in saved["clips"].items()
    }
    return OwnAudio(clips, saved["names"])


def kept_finish(store: Store, search: Key, recipe: Recipe) -> Finish:
    if isinstance(recipe.form, OneShot):
        return OneShotFinish(recipe.form.seconds)
    if recipe.edit is None:
        return BedFinish() if recipe.form else Finish()
    if (saved := _saved(store, search)) is None:
        return _WithoutSource()
    try:
        recording = _kept_clip(store, saved["recording"]).read()
    except ScoreError:
        return _WithoutSource()
    if "spans" not in saved:
        return VaryFinish(recording)
    (window, hole, changed), (fade, rows, loops) = saved["spans"], saved["region"]
    region = Region(range(*window), range(*hole), fade, tuple(rows), loops)
    return PatchFinish(recording, region, slice(*changed), saved["boost"])


def _kept_clip(store: Store, saved: dict[str, Any]) -> KeptClip:
    key, origin = Key(saved["shelf"], "", _RECORDING), _origin(saved["origin"])
    return KeptClip(store, key, origin, saved["loops"], saved["keeps_level"])


def _origin_as_json(origin: Origin) -> dict[str, Any]:
    chunks = [[b64encode(part).decode() for part in chunk] for chunk in origin.chunks]
    return vars(origin) | {"chunks": chunks}


def _origin(saved: dict[str, Any] | None) -> Origin | None:
    if saved is None:
        return None
    chunks = tuple((b64decode(name), b64decode(content)) for name, content in saved["chunks"])
    return replace(Origin(**saved), chunks=chunks)
