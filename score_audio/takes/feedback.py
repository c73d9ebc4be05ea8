"""What a listener has said of each sound's takes, as a workflow saves it."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from ..directions import Thumbs
from ..errors import MALFORMED, ScoreError
from .keys import SEARCH_KEY

VERSION = 1


@dataclass(frozen=True)
class Feedback:
    thumbs: Thumbs = field(default_factory=Thumbs)
    more_like: tuple[str, ...] = ()
    holds: str | None = None  # the key of the search that more was asked of


def thumbs_of(saved: dict[str, Any]) -> Thumbs:
    """Raises one of `MALFORMED` if it is damaged."""
    liked, disliked = (tuple(map(str, saved[kind])) for kind in ("liked", "disliked"))
    return Thumbs(liked, disliked, float(saved["weight"]))


def parse_feedback(text: str) -> dict[str, Feedback]:
    """By the key of its sound."""
    if not text.strip():
        return {}
    try:
        saved = json.loads(text)
        if saved["version"] > VERSION:
            raise ScoreError("These thumbs were saved by a newer release of SCORE. Update it.")
        found = {}
        for sound, said in saved["sounds"].items():
            if said["holds"] is not None and not re.fullmatch(SEARCH_KEY, said["holds"]):
                raise ValueError("no key")
            found[sound] = Feedback(thumbs_of(said), tuple(map(str, said["more"])), said["holds"])
        return found
    except MALFORMED:
        raise ScoreError("The saved thumbs are damaged. Press Clear thumbs.") from None
