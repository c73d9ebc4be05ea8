"""File a search under the graph that made it, so that a panel finds its own takes with no run."""

import json
import time
from typing import Any

from comfy.cli_args import args

from ..score_audio.runtime.entries import GRAPH, WORKFLOW, Key
from ..score_audio.runtime.store import Store
from ..score_audio.takes.keys import entry_of, search_key
from ..score_audio.takes.ranking import Ranking
from . import host
from .graph import Graph, makers_before, signature


def file_under_graph(takes: Ranking, hidden: Any, maker: str) -> None:
    """With its workflow, for a FLAC that is exported later."""
    if takes.key is None or maker not in hidden.prompt:  # another node may have expanded into it
        return
    entry = entry_of(takes.key)
    filed = Key(entry.shelf, f"{signature(hidden.prompt, maker)} {entry.item}", GRAPH)
    workflow = entry._replace(kind=WORKFLOW)
    contents = {filed: time.time(), workflow: host.workflow_tags(hidden)}
    host.store().write({k: json.dumps(v).encode() for k, v in contents.items()}, replacing=True)


def searches_of(store: Store, graph: Graph, panel: str) -> list[str]:
    """The keys of the searches that this graph has sent to a panel, the latest first."""
    wanted = {signature(graph, maker) for maker in makers_before(graph, panel)}
    times = {}
    for key in store.keys(GRAPH):
        signed, _, name = key.item.partition(" ")
        if signed in wanted and (kept := store.read(key)):
            times[search_key(key.shelf, name)] = json.loads(kept.content)
    return sorted(times, key=lambda key: -times[key])


def workflow_of(store: Store, search: str) -> dict[str, str]:
    kept = store.read(entry_of(search)._replace(kind=WORKFLOW))
    return json.loads(kept.content) if kept and not args.disable_metadata else {}
