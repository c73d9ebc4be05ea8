"""What the audition panel in web/ is sent. `Result` in web/ranking.js describes the same shape."""

from functools import cache
from pathlib import Path
from typing import Any

import folder_paths

from ..score_audio.picks import Pick, key_of
from ..score_audio.previews import Preview, Previews
from ..score_audio.prompts import remarks_on
from ..score_audio.takes import Take, TakeId, Takes
from . import host


@cache
def _previews() -> Previews:
    return Previews(Path(folder_paths.get_temp_directory()) / "score")


def describe(takes: Takes, pick: Pick | None, search: str | None) -> dict[str, Any]:
    previews = {}
    for take, preview in _previews().of(takes):
        previews[take.number] = preview
        host.runtime().progress("", len(previews), len(takes.usable))  # the panel needs the room
    numbers = {take.id: take.number for take in takes.ranked}
    in_order = sorted(takes.ranked, key=lambda take: take.number)
    return {
        "prompt": takes.prompt,
        "sound": key_of(takes),
        "search": search,
        "method": takes.plan and takes.plan.method,
        "recalled": takes.recalled,
        "whole": takes.whole,
        "byRank": takes.reward.by_rank,
        "matcher": takes.reward.matcher,
        "remarks": remarks_on(takes.prompt) + takes.remarks,
        "terms": [
            {"label": label, "shares": [share._asdict() for share in term.shares]}
            for label, term in zip(takes.reward.labels, takes.reward.terms, strict=True)
        ],
        "takes": [
            _describe_take(t, numbers, previews.get(t.number)) | {"name": takes.names.get(t.id, "")}
            for t in in_order
        ],
        "dropped": pick.take if pick and takes.picked is None else None,
        "variations": [take.number for take in takes.variations],
    }


def _describe_take(
    take: Take, numbers: dict[TakeId | str, int], preview: Preview | None
) -> dict[str, Any]:
    parent = take.id.parent if isinstance(take.id, TakeId) else None
    return {
        "id": str(take.id),
        "number": take.number,
        "round": take.round,
        "parent": parent and numbers.get(parent),
        "rejection": take.rejection,
        "scores": take.scores,
        "parts": take.parts,
        "flaws": take.flaws,
        "weakMatch": take.weak_match,
        "file": preview and preview.path.name,
        "seconds": preview and preview.seconds,
        "loopRate": preview and preview.loop_rate,
        "waveform": preview.waveform if preview else [],
    }
