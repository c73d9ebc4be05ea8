"""An edit of one of our own files goes on from what its take record says."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import PureWindowsPath
from typing import Any

from ..audio.origin import Origin
from ..errors import MALFORMED, ScoreError
from ..settings import Delivery
from .metadata import Record, record_in


def as_revision(record: Record | None, options: Mapping[str, Any]) -> dict[str, Any]:
    """The options, with the record's prompt and model wherever they have none."""
    known: dict[str, Any] = {}
    # A file that was only ranked has no recipe, and a prompt that may not fit it.
    if record and isinstance(recipe := record.get("recipe"), dict):
        if options.get("prompt") is None:
            known = {"prompt": record.get("prompt"), "avoid": recipe.get("avoid")}
        if "graph" not in recipe:
            known["model"] = PureWindowsPath(str(recipe.get("model"))).name  # never a path
    known = {name: text for name, text in known.items() if isinstance(text, str)}
    return known | {name: value for name, value in options.items() if value is not None}


def revised(asked: Delivery, origin: Origin | None) -> Delivery:
    """With the source's loudness and labels wherever none are asked for."""
    record = record_in(origin)
    with suppress(ScoreError, *MALFORMED):  # a damaged record only has nothing to pass on
        if record and record["recipe"]:
            before = Delivery(**record["delivery"])
            names = [*before.labels, "pattern", "momentary", "limit"]
            kept = {name: getattr(asked, name) or getattr(before, name) for name in names}
            kept |= {n: getattr(before, n) for n in ("lufs", "peak") if getattr(asked, n) is None}
            is_unasked = not (asked.has_target or asked.momentary or asked.limit)
            if is_unasked and (before.lufs, before.peak) != (None, None):
                kept["set_level"] = before.set_level
            return replace(asked, **kept)
    return asked
