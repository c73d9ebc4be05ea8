"""From verdicts to ranked takes. A Ranking is plain data: nothing in it can run a model."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..audio.clip import Clip
from ..diffusion.recipe import Recipe
from ..errors import AllRejected
from ..rewards.composite import Reward, best_first
from ..rewards.flaws import QUALITY_AXES
from ..rewards.jury import Verdict
from ..rewards.matching import LEAST_MATCH, weak_matches
from ..rewards.mix import Mix
from ..runtime.keys import digest
from ..settings import Plan
from .media import OwnAudio, StoredTakes
from .take import Scored, TakeId


class Judged(NamedTuple):
    id: TakeId | str
    round: int
    verdict: Verdict
    checksum: int = 0


@dataclass(frozen=True)
class Search:
    """How generated takes were found."""

    request: str  # a digest of what was asked for, apart from α
    recipe: Recipe
    plan: Plan
    nfe: int  # denoiser calls from a cold start
    nfe_done: int = 0  # those that this run had to make
    finished: bool = True
    recalled: bool = False  # from the store, perhaps under another α
    lost: int = 0  # takes that have left the store
    spent: float = 1  # the share of its budget


@dataclass(frozen=True)
class Ranking:
    ranked: list[Scored]  # as `weighed` orders them
    mix: Mix
    prompt: str
    matched: bool
    media: StoredTakes | OwnAudio
    search: Search | None = None  # None for imported audio
    key: str | None = None  # in the store
    notes: tuple[str, ...] = ()

    @property
    def best(self) -> Scored:
        return self.ranked[0]

    @cached_property
    def usable(self) -> list[Scored]:
        return [take for take in self.ranked if not take.rejection]

    @property
    def sound_key(self) -> str:
        """Changes with whatever would make a take's name stand for another sound."""
        if self.search is None:
            return digest([self.prompt, {}, None])
        return self.search.recipe.key(self.search.plan.seed)

    @property
    def remarks(self) -> list[str]:
        """On the result. Those on the prompt alone can be made before any work."""
        found = list(self.notes)
        if self.search and self.search.lost:
            found.append(f"{self.search.lost} of this search's takes have left the store.")
        if isinstance(self.media, StoredTakes) and (remark := self.media.finish.remark):
            found.append(remark)
        if self.best.is_cut_off:
            found.append(
                "Every take is cut off: none has a sound that starts and dies away in that time. "
                "Allow more seconds, or describe a shorter sound."
            )
        if self.mix.matcher is not None:
            label = self.mix.labels[self.mix.matcher]
            if max(take.scores[label] for take in self.usable) < LEAST_MATCH:
                found.append(
                    "CLAP hears the prompt in none of these, so their order says little about it."
                )
        return found

    def find(self, name: str) -> Scored | None:
        return next((take for take in self.usable if str(take.id) == name), None)

    def audio(self, take: Scored) -> Clip:
        """As the user gets it."""
        return self.media.audio(take, self.matched)

    def noting(self, *notes: str | None) -> "Ranking":
        return replace(self, notes=(*self.notes, *filter(None, notes)))

    def mixed_by(self, mix: Mix) -> "Ranking":
        """The same takes under other weights."""
        return replace(self, ranked=weighed(self.ranked, mix), mix=mix)


def rank(judged: Sequence[Judged], reward: Reward, sift: bool = False) -> list[Scored]:
    """Number, standardize and order takes. With `sift`, weak matches follow all the others."""
    blanks = sorted(
        (
            (Scored(id_, number, round_, verdict.rejection, checksum), verdict)
            for number, (id_, round_, verdict, checksum) in enumerate(judged, 1)
        ),
        key=lambda blank: _tie_breaker(blank[0]),
    )
    rejected = [take for take, _ in blanks if take.rejection]
    valid = [(take, verdict) for take, verdict in blanks if not take.rejection]
    if not valid:
        reasons = Counter(take.rejection for take in rejected)
        raise AllRejected(
            f"Every take was rejected ({', '.join(f'{n} {why}' for why, n in reasons.items())}). "
            "For generated takes try another prompt or seed; for recordings check that they hold "
            "sound."
        )
    terms, mix = reward.terms, reward.mix
    scores = np.array([[v.scores[t.judge.fingerprint][t.axis] for t in terms] for _, v in valid])
    weak = np.zeros(len(valid), bool)
    if sift and mix.matcher is not None:
        embeddings = [v.embeddings[terms[mix.matcher].judge.fingerprint] for _, v in valid]
        weak = weak_matches(scores[:, mix.matcher], np.stack(embeddings))
    costs = [sum(verdict.flaws.values()) for _, verdict in valid]
    net = scores - np.outer(costs, [term.axis in QUALITY_AXES for term in terms])
    parts = reward.parts(net, first=net[~weak & [take.round == 0 for take, _ in valid]])
    takes = [
        replace(
            take,
            scores=dict(zip(mix.labels, scores[row].tolist(), strict=True)),
            parts=tuple(parts[row].tolist()),
            flaws=tuple(verdict.flaws),
            weak_match=bool(weak[row]),
            seconds=verdict.seconds,
            waveform=tuple(verdict.waveform),
        )
        for row, (take, verdict) in enumerate(valid)
    ]
    return weighed(takes + rejected, mix)


def weighed(takes: Sequence[Scored], mix: Mix) -> list[Scored]:
    """The last step, and the only one that α touches. web/ranking.js mirrors it."""
    takes = sorted(takes, key=_tie_breaker)
    rejected = [take for take in takes if take.rejection]
    usable = [replace(take, reward=mix.combine(take.parts)) for take in takes if not take.rejection]
    if mix.matcher is None or (matcher := mix.columns[mix.matcher]).weight == 0:
        return _listed(_ordered(usable, lambda take: take.reward)) + rejected
    # How well the wrong sound was recorded does not matter, so those go by their match alone.
    ahead = _ordered([t for t in usable if not t.weak_match], lambda take: take.reward)
    behind = _ordered([t for t in usable if t.weak_match], lambda t: t.scores[matcher.label])
    return _listed(ahead) + behind + rejected


def _listed(takes: list[Scored]) -> list[Scored]:
    """Reworks of one take sound alike, so the best of each family goes before all the rest.

    Whole one-shots go before any that are cut off.
    """
    leaders: dict[tuple[bool, TakeId | str], Scored] = {}
    for take in takes:
        leaders.setdefault((take.is_cut_off, take.family), take)
    return sorted(takes, key=lambda t: (t.is_cut_off, leaders[t.is_cut_off, t.family] is not t))


def _tie_breaker(take: Scored) -> tuple[str, int]:
    """Imported clips go by name, so that the order in which they came never decides."""
    return take.id if isinstance(take.id, str) else "", take.number


def _ordered(takes: list[Scored], measure: Callable[[Scored], Any]) -> list[Scored]:
    return [takes[index] for index in best_first(list(map(measure, takes)))]
