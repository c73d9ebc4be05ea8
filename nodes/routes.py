"""What the panel asks of the server between runs. Each user reaches only their own store."""

import asyncio
import json
import tempfile
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

import folder_paths
from aiohttp import web
from server import PromptServer

from ..score_audio.errors import MALFORMED, ScoreError
from ..score_audio.export.writer import export
from ..score_audio.runtime.store import Store
from ..score_audio.takes import history
from ..score_audio.takes.ear import by_ear, ear_scores
from ..score_audio.takes.feedback import thumbs_of
from ..score_audio.takes.keys import SEARCH_KEY, entry_of
from ..score_audio.takes.media import StoredTakes
from ..score_audio.takes.picks import Choice, mark_picked, picked_among
from ..score_audio.takes.previews import preview_flac
from ..score_audio.takes.ranking import Ranking
from ..score_audio.takes.variations import variations
from . import host, jobs, panel
from .delivery import delivery_of
from .export import save
from .paths import without_folders
from .shelving import searches_of, workflow_of


@dataclass(frozen=True)
class Asked:
    store: Store
    search: str  # a key, where the route has one
    values: Mapping[str, Any]

    @property
    def judged(self) -> Ranking:
        kept = self.store.read(entry_of(self.search))
        takes = kept and _recalled(self.store, self.search, kept.checksum)
        if not takes:
            raise web.HTTPNotFound(text=_GONE)
        return takes

    @property
    def takes(self) -> Ranking:
        """With the thumbs and at the α that the panel shows, which go into a file's record."""
        takes, thumbs, alphas = self.judged, self.values.get("thumbs"), self.values.get("alphas")
        takes = by_ear(takes, thumbs_of(thumbs)) if thumbs else takes
        return takes.mixed_by(takes.mix.with_alphas(alphas)) if alphas else takes

    def choices(self) -> list[Choice]:
        takes = self.takes
        found = [takes.find(name) for name in self.values["takes"]]
        if not found or None in found:
            raise web.HTTPNotFound(text="That take is not in the store any more.")
        return [Choice(takes, take) for take in found if take]


_GONE = "These takes are not in the store any more. Run their search again."


@lru_cache(maxsize=2)
def _recalled(store: Store, key: str, checksum: int) -> Ranking | None:
    """A click must not read a large library's ranking, or a long recording, all over again."""
    return history.recall(store, key)


def _list(asked: Asked) -> web.Response:
    return web.json_response([asdict(s) for s in history.past_searches(asked.store) if s.kept])


def _match(asked: Asked) -> web.Response:
    return web.json_response(searches_of(asked.store, asked.values["graph"], asked.values["panel"]))


def _describe(asked: Asked) -> web.Response:
    _recalled.cache_clear()  # takes may have left the store since
    is_running = asked.store.is_running(entry_of(asked.search).shelf)  # first, as it may just end
    result = panel.describe(asked.takes)
    return web.json_response(result | {"isRunning": is_running and not result["finished"]})


def _stars(asked: Asked) -> web.Response:
    return web.json_response(picked_among(asked.store, asked.search))


def _star(asked: Asked) -> web.Response:
    for _, take in asked.choices():
        if not mark_picked(
            asked.store, asked.search, str(take.id), asked.values["starred"] is True
        ):
            raise ScoreError(asked.store.remark)
    return _stars(asked)


def _ear(asked: Asked) -> web.Response:
    return web.json_response(ear_scores(asked.judged, thumbs_of(asked.values["thumbs"])))


def _variations(asked: Asked) -> web.Response:
    ((takes, first),) = asked.choices()
    return web.json_response([str(t.id) for t in variations(takes, asked.values["count"], first)])


def _audio(asked: Asked) -> web.Response:
    ((takes, take),) = asked.choices()
    clip, level_with = takes.media.preview(take), None
    if asked.values.get("original") and isinstance(takes.media, StoredTakes):
        finish = takes.media.finish
        level_with = clip if finish.marks and finish.marks.keeps_level else None
        clip = finish.original() or clip
    return web.Response(body=preview_flac(clip, level_with), content_type="audio/flac")


def _export(asked: Asked) -> web.Response:
    widgets = dict(asked.values["settings"])
    folder = widgets.pop("folder")
    embeds = widgets.pop("embed_workflow", False) is True
    delivery = delivery_of(**widgets)
    files, told = save(asked.choices(), folder, delivery, asked.store, {} if embeds else None)
    return web.json_response({"files": files, "told": told})


def _download(asked: Asked) -> web.Response:
    """The very file that an export would write."""
    ((takes, take),), widgets = asked.choices(), dict(asked.values["settings"])
    del widgets["folder"]
    embeds = widgets.pop("embed_workflow", False) is True
    Path(root := folder_paths.get_temp_directory()).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=root) as folder:
        tags = workflow_of(asked.store, asked.search) if embeds else {}
        (path,) = export(takes, [take], Path(folder), delivery := delivery_of(**widgets), tags)
        stem = (
            path.stem.removesuffix("_01") + f"_take-{take.number}"
            if takes.search and not delivery.pattern
            else path.stem
        )
        name = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(stem + path.suffix)}"}
        return web.Response(body=path.read_bytes(), headers=name)


def _served(
    answer: Callable[[Asked], web.Response],
) -> Callable[[web.Request], Awaitable[web.Response]]:
    """Values come as JSON: in the body, or for a link in the query's `with`."""

    async def handler(request: web.Request) -> web.Response:
        try:
            user = jobs.user_of(request)
        except KeyError:
            raise web.HTTPForbidden(text="Choose a ComfyUI user first.") from None
        try:
            values = json.loads(await request.text() or request.query.get("with", "{}"))
            search = request.match_info.get("search", "")
            response = await asyncio.to_thread(
                lambda: answer(Asked(host.store(user), search, values))
            )
        except ScoreError as error:
            raise web.HTTPBadRequest(text=without_folders(str(error))) from None
        except MALFORMED:
            raise web.HTTPBadRequest(text="The request is malformed. Reload the page.") from None
        response.headers["Cache-Control"] = "no-store"
        return response

    return handler


def register() -> None:
    routes, one = PromptServer.instance.routes, f"/score/searches/{{search:{SEARCH_KEY}}}"
    for route, path, answer in (
        (routes.get, "/score/searches", _list),
        (routes.post, "/score/match", _match),
        (routes.get, one, _describe),
        (routes.get, f"{one}/stars", _stars),
        (routes.post, f"{one}/stars", _star),
        (routes.post, f"{one}/ear", _ear),
        (routes.get, f"{one}/variations", _variations),
        (routes.get, f"{one}/audio", _audio),
        (routes.post, f"{one}/export", _export),
        (routes.get, f"{one}/file", _download),
    ):
        route(path)(_served(answer))
