"""What the audition panel in web/ is sent. `Result` in web/ranking.js describes the same shape."""

from typing import Any

from ..score_audio.diffusion.source import Marks
from ..score_audio.rewards.prompts import remarks_on
from ..score_audio.takes.media import OwnAudio
from ..score_audio.takes.previews import HIGHEST_RATE
from ..score_audio.takes.ranking import Ranking
from ..score_audio.takes.take import Scored, TakeId
from .paths import without_folders


def describe(takes: Ranking) -> dict[str, Any]:
    search, media = takes.search, takes.media
    names = media.names if isinstance(media, OwnAudio) else {}
    numbers = {take.id: take.number for take in takes.ranked}
    in_order = sorted(takes.ranked, key=lambda take: take.number)
    return {
        "prompt": takes.prompt,
        "sound": takes.sound_key,
        "search": takes.key,
        "grownFrom": search and search.grown_from,
        "moreLike": search.more_like if search else [],
        "method": search and search.plan.method,
        "recalled": bool(search and search.recalled),
        "spent": search.spent if search else 1,
        "finished": not search or search.finished,
        "whole": not (search and search.lost),
        "edit": None if isinstance(media, OwnAudio) else _describe_edit(media.finish.marks),
        "hasOriginal": bool(search and search.recipe.edit),
        "byRank": takes.mix.by_rank,
        "matchers": takes.mix.matchers,
        "guide": takes.mix.drawing,
        "remarks": list(map(without_folders, remarks_on(takes.prompt) + takes.remarks)),
        "terms": [
            {"label": column.label, "shares": [share._asdict() for share in column.shares]}
            for column in takes.mix.columns
        ],
        "takes": [
            _describe_take(take, numbers, names.get(str(take.id), ""))
            | {"container": media.container(take)}
            for take in in_order
        ],
    }


def _describe_edit(marks: Marks | None) -> dict[str, Any] | None:
    if marks is None:
        return None
    loop_rate = marks.loop_rate and min(marks.loop_rate, HIGHEST_RATE)
    return {"start": marks.start, "end": marks.end, "offset": marks.offset, "loopRate": loop_rate}


def _describe_take(take: Scored, numbers: dict[TakeId | str, int], name: str) -> dict[str, Any]:
    parent = take.id.parent if isinstance(take.id, TakeId) else None
    return {
        "id": str(take.id),
        "name": name,
        "number": take.number,
        "round": take.round,
        "parent": parent and numbers.get(parent),
        "family": str(take.family),
        "rejection": take.rejection,
        "scores": take.scores,
        "parts": take.parts,
        "flaws": take.flaws,
        "weakMatch": take.weak_match,
        "seconds": take.seconds,
        "waveform": take.waveform,
    }
