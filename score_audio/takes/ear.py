"""By ear: from a few thumbs up and down, a score for every take, as one more reward."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..directions import EAR, EAR_WEIGHT, Thumbs
from ..rewards.composite import NO_SPREAD, ranks
from ..rewards.mix import Column, Share
from .ranking import Ranking, weighed
from .take import Scored

_DOUBT = 0.5  # how much of a thumb is taken for chance
_NEAR = 0.5  # of a liked take's score


class Heard(NamedTuple):
    score: float  # about 1 for a liked take, and -1 for a disliked one
    part: float  # on the scale of the other rewards
    weak_match: bool  # still, since it is not near a liked one


def ear_scores(takes: Ranking, thumbs: Thumbs) -> dict[str, Heard]:
    """By kernel ridge regression on how the takes sound. Empty if no thumb is on these takes."""
    usable = sorted(takes.usable, key=lambda take: take.number)
    marks = dict.fromkeys(thumbs.liked, 1) | dict.fromkeys(thumbs.disliked, -1)
    signs = np.array([marks.get(str(take.id), 0) for take in usable])
    if not signs.any():
        return {}
    traits = _traits(usable)
    judged = traits[signs != 0]
    kernel = judged @ judged.T + _DOUBT * np.eye(len(judged))
    scores = traits @ (np.linalg.solve(kernel, signs[signs != 0]) @ judged)
    others = np.array([take.parts for take in usable])
    if takes.mix.by_rank:
        parts = ranks(scores)
    else:
        scale = others.std(0).mean() or 1
        parts = (scores - scores.mean()) / max(scores.std(), NO_SPREAD) * scale
    # Far enough down that no other reward lifts a disliked take over the rest.
    parts[signs < 0] = (
        parts.min() - np.ptp(others, axis=0).max() * (1 - EAR_WEIGHT) / EAR_WEIGHT - 0.1
    )
    near = _NEAR * scores[signs > 0].min() if (signs > 0).any() else np.inf
    is_weak = [take.weak_match for take in usable] & (scores < max(near, 0.1)) & (signs <= 0)
    rows = zip(scores.tolist(), parts.tolist(), is_weak.tolist(), strict=True)
    return {str(take.id): Heard(*row) for take, row in zip(usable, rows, strict=True)}


def by_ear(takes: Ranking, thumbs: Thumbs) -> Ranking:
    """With the ear as the outermost composite. web/ear.js mirrors this step."""
    if not thumbs or not (heard := ear_scores(takes, thumbs)):
        return takes

    def with_ear(take: Scored) -> Scored:
        if (own := heard.get(str(take.id))) is None:
            return take
        take = replace(take, weak_match=own.weak_match, is_liked=str(take.id) in thumbs.liked)
        scores, parts = take.scores | {EAR: own.score}, (*take.parts, own.part)
        return replace(take, scores=scores, parts=parts)

    rest = Share(EAR, thumbs.weight, False)
    columns = [replace(column, shares=(*column.shares, rest)) for column in takes.mix.columns]
    columns.append(Column(EAR, "thumbs", "first takes", (rest._replace(prompt_side=True),)))
    mix = replace(takes.mix, columns=tuple(columns))
    return replace(takes, ranked=weighed(list(map(with_ear, takes.ranked)), mix), mix=mix)


def resolved(takes: Ranking, thumbs: Thumbs) -> Thumbs:
    """With each take's name, where a user gave its number or another path to its file."""

    def name(given: str) -> str:
        if (take := takes.called(given)) is None:
            raise takes.no_such(given)
        return str(take.id)

    liked, disliked = (tuple(map(name, names)) for names in (thumbs.liked, thumbs.disliked))
    return Thumbs(liked, disliked, thumbs.weight)


def _traits(takes: Sequence[Scored]) -> NDArray[np.float32]:
    """CLAP's embedding and how dense the waveform is: centred rows, of length 1 on average."""

    def block(rows: ArrayLike) -> NDArray[np.float32]:
        table = np.array(rows, np.float32)
        table -= table.mean(0)
        return table / max(float(np.sqrt((table**2).sum(1).mean())), 1e-9)

    timbres = block([np.frombuffer(take.timbre, np.int8) for take in takes])
    shapes = block([sorted(take.waveform)[4::8] for take in takes])
    return block(np.hstack([timbres, shapes]))
