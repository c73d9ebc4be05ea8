"""The running job: its graph, whose it is, and how to tell that user's browser about it."""

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any, NamedTuple

from aiohttp import web
from comfy_execution.utils import get_executing_context
from server import PromptServer

from .paths import without_folders

DEFAULT_USER = "default"
_USER_KEY = "score_user"
_asker: ContextVar[str] = ContextVar("asker", default=DEFAULT_USER)


class Job(NamedTuple):
    graph: dict[str, Any]
    user: str


def running() -> Job:
    """fingerprint_inputs has no other way to it, since the host gives that an empty graph."""
    jobs, _ = PromptServer.instance.prompt_queue.get_current_queue_volatile()
    if not jobs:
        return Job({}, DEFAULT_USER)
    _, _, graph, extra, *_ = jobs[0]
    return Job(graph, extra.get(_USER_KEY, DEFAULT_USER))


def tell(event: str, **content: Any) -> None:
    """Only the browser that queued the job."""
    context, server = get_executing_context(), PromptServer.instance
    if context is not None and server.client_id is not None:
        about = {"prompt_id": context.prompt_id, "node": context.node_id}
        server.send_sync(f"score.{event}", about | content, server.client_id)


def show_status(text: str, passing: bool = False) -> None:
    """A line on the running node, until the next run or, if `passing`, until the node is done."""
    tell("status", text=without_folders(text), passing=passing)


def user_of(request: web.Request) -> str:
    """As the host names them. A link cannot carry its header, so it may give `user` instead."""
    if "user" in request.query:
        request = request.clone(headers={"comfy-user": request.query["user"]})
    return str(PromptServer.instance.user_manager.get_request_user_id(request))


def follow_users() -> None:
    """The host does not record who queued a job, and each user has a store of their own."""

    @web.middleware
    async def remember_asker(
        request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
    ) -> web.StreamResponse:
        if request.path.endswith("/prompt"):
            try:
                _asker.set(user_of(request))
            except KeyError:  # the host queues jobs for anyone
                _asker.set(DEFAULT_USER)
        return await handler(request)

    def note_asker(queued: dict[str, Any]) -> dict[str, Any]:
        queued.setdefault("extra_data", {})[_USER_KEY] = _asker.get()
        return queued

    PromptServer.instance.app.middlewares.append(remember_asker)
    PromptServer.instance.add_on_prompt_handler(note_asker)
