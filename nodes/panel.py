"""What the audition panel in web/ is sent. `Result` in web/ranking.js describes the same shape."""

from functools import cache
from pathlib import Path
from typing import Any

import folder_paths

from ..score_audio.rewards.prompts import remarks_on
from ..score_audio.takes.media import OwnAudio
from ..score_audio.takes.picks import Pick
from ..score_audio.takes.previews import Preview, Previews
from ..score_audio.takes.ranking import Ranking
from ..score_audio.takes.take import Scored, TakeId
from . import host


@cache
def _previews() -> Previews:
    return Previews(Path(folder_paths.get_temp_directory()) / "score")


def describe(takes: Ranking, pick: Pick | None) -> dict[str, Any]:
    previews = {}
    for take, preview in _previews().of(takes):
        previews[take.number] = preview
        host.runtime().progress(
            "", len(previews), len(takes.usable)
        )  # no text: it would cover the panel
    numbers = {take.id: take.number for take in takes.ranked}
    in_order = sorted(takes.ranked, key=lambda take: take.number)
    return {
        "prompt": takes.prompt,
        "sound": takes.sound_key,
        "search": takes.search and takes.search.key,
        "method": takes.search and takes.search.plan.method,
        "recalled": bool(takes.search and takes.search.recalled),
        "byRank": takes.mix.by_rank,
        "matcher": takes.mix.matcher,
        "remarks": remarks_on(takes.prompt) + takes.remarks,
        "terms": [
            {"label": column.label, "shares": [share._asdict() for share in column.shares]}
            for column in takes.mix.columns
        ],
        "takes": [
            _describe_take(take, numbers, previews.get(take.number))
            | {"name": takes.media.name(take) if isinstance(takes.media, OwnAudio) else ""}
            for take in in_order
        ],
        "dropped": pick.take if pick and takes.picked is None else None,
        "variations": [take.number for take in takes.variations],
    }


def _describe_take(
    take: Scored, numbers: dict[TakeId | str, int], preview: Preview | None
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
