"""What the panel asks of the server between runs."""

import asyncio
import re

from aiohttp import web
from server import PromptServer

from ..score_audio.errors import MALFORMED, ScoreError
from ..score_audio.takes.history import SEARCH_KEY
from ..score_audio.takes.picks import mark_picked
from ..score_audio.takes.take import TakeId
from . import host


def register() -> None:
    PromptServer.instance.routes.post("/score/pick")(_pick)


async def _pick(request: web.Request) -> web.Response:
    """So that a pick is safe from the moment it is made, and not only from the next run."""
    try:
        asked = await request.json()
        search, take, picked = asked["search"], str(TakeId.parse(asked["take"])), asked["picked"]
        if not re.fullmatch(SEARCH_KEY, search) or not isinstance(picked, bool):
            raise ValueError
    except (*MALFORMED, ScoreError):
        raise web.HTTPBadRequest(text="Give search, take and picked.") from None
    is_kept = await asyncio.to_thread(mark_picked, host.store(), search, take, picked)
    return web.json_response({"kept": is_kept})
