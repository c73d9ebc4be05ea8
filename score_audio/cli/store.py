"""score-audio store"""

import time
from argparse import Namespace

from ..api.places import user_store
from ..errors import ScoreError
from ..runtime.entries import AUDIO, PICK, SEARCH
from ..runtime.files import size_name
from ..runtime.store import Store
from .output import note, note_each, print_table, printable


def run(arguments: Namespace) -> None:
    if arguments.picks and arguments.action != "clear":
        raise ScoreError("--picks goes with clear alone.")
    store = user_store()
    {"show": _show, "list": _list, "clear": _clear}[arguments.action](store, arguments)
    if not store.is_keeping:
        raise ScoreError(store.remark)
    note_each(filter(None, [store.remark]))


def _show(store: Store, _: Namespace) -> None:
    lines = {
        "folder": printable(store.folder),
        "size": f"{size_name(store.size)} of at most {size_name(store.max_bytes)}",
        "searches": len(store.keys(SEARCH)),
        "takes": len(store.keys(AUDIO)),
        "picks": len(store.keys(PICK)),
    }
    for name, value in lines.items():
        print(f"{name:9}{value}")
    for aside in store.set_aside:
        note(f"{aside} is left of a damaged store, and may be the only copy of an earlier pick.")


def _list(store: Store, _: Namespace) -> None:
    from ..takes.history import past_searches

    rows = [
        [
            time.strftime("%Y-%m-%d %H:%M", time.localtime(search.time)),
            search.model,
            search.method + " (stopped)" * (not search.finished),
            "" if search.seed is None else str(search.seed),
            str(search.kept),
            ", ".join(search.picks.values()),
            search.prompt,
        ]
        for search in past_searches(store)
    ]
    print_table(["last run", "model", "search", "seed", "takes", "picks", "prompt"], rows)


def _clear(store: Store, arguments: Namespace) -> None:
    before = store.size
    store.clear(arguments.picks)
    if store.is_keeping:
        note(f"Freed {size_name(before - store.size)}.")
        if picks := len(store.keys(PICK)):
            note(f"Picked takes stay, with their prompts: {picks}. Add --picks to clear those too.")
