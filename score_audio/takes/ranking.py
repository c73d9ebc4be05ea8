"""From verdicts to ranked takes. A Ranking is plain data: nothing in it can run a model."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..audio.clip import Clip
from ..diffusion.recipe import Recipe
from ..errors import AllRejected, ScoreError
from ..rewards.composite import Reward, best_first
from ..rewards.flaws import QUALITY_AXES
from ..rewards.jury import Verdict
from ..rewards.matching import LEAST_MATCH, weak_matches
from ..rewards.mix import Mix
from ..runtime.keys import digest, real_path
from ..settings import Plan
from .media import OwnAudio, StoredTakes
from .take import Scored, TakeId

_TIMBRE_BYTES = 128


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
    grown_from: str | None = None  # the key of the search that the listener asked more of
    more_like: tuple[str, ...] = ()  # the takes that were bred from, in order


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
    store_remark: str | None = None  # it is about this machine, so it is never saved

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
        found = list(filter(None, [*self.notes, self.store_remark]))
        if self.search and self.search.lost:
            found.append(f"{self.search.lost} of this search's takes have left the store.")
        if isinstance(self.media, StoredTakes) and (remark := self.media.finish.remark):
            found.append(remark)
        if self.best.is_cut_off:
            found.append(
                "Every take is cut off: none has a sound that starts and dies away in that time. "
                "Allow more seconds, or describe a shorter sound."
            )
        if (guide := self.mix.drawing) and max(t.seconds for t in self.usable) < guide["end"]:
            found.append(f"None of these lasts the {guide['end']:.2f} s that the timing needs.")
        if self.mix.matchers == [self.mix.matcher] and self.mix.matcher is not None:
            label = self.mix.labels[self.mix.matcher]
            if max(take.scores[label] for take in self.usable) < LEAST_MATCH:
                found.append(
                    "CLAP hears the prompt in none of these, so their order says little about it."
                )
        return found

    def find(self, name: str) -> Scored | None:
        return next((take for take in self.usable if str(take.id) == name), None)

    def called(self, given: str) -> Scored | None:
        """As a user names it: a take by its name or number, and a file by any path to it."""
        if self.search:
            return next((t for t in self.usable if given in (str(t.id), str(t.number))), None)
        path = Path(given).expanduser()
        named = (take for take in self.usable if Path(str(take.id)).name == path.name)
        return next(
            (take for take in named if real_path(Path(str(take.id))) == real_path(path)), None
        )

    def no_such(self, given: str) -> ScoreError:
        if self.search is None:
            return ScoreError(f"{given[:200]} is not among the usable files that were ranked.")
        return ScoreError(
            f"There is no usable take {given[:200]}. Give a number from 1 to {len(self.ranked)}; "
            "for a bred take, also ask again for more like its parent."
        )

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
    timbres = [b""] * len(valid)
    if mix.matchers:
        judge = terms[mix.matchers[0]].judge.fingerprint
        embeddings = np.stack([verdict.embeddings[judge] for _, verdict in valid])
        timbres = [row.tobytes() for row in _folded(embeddings)]
        weak = weak_matches(scores[:, mix.matchers].mean(1), embeddings) if sift else weak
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
            timbre=timbres[row],
        )
        for row, (take, verdict) in enumerate(valid)
    ]
    return weighed(takes + rejected, mix)


def _folded(embeddings: NDArray[np.float16]) -> NDArray[np.int8]:
    """Adding up stretches of a unit vector keeps its angles to the others, roughly."""
    padded = np.pad(embeddings, ((0, 0), (0, -embeddings.shape[1] % _TIMBRE_BYTES)))
    folded = padded.reshape(len(padded), -1, _TIMBRE_BYTES).sum(1, np.float32)
    return (300 * folded).round().clip(-127, 127).astype(np.int8)


def weighed(takes: Sequence[Scored], mix: Mix) -> list[Scored]:
    """The last step, and the only one that α touches. web/ranking.js mirrors it."""
    takes = sorted(takes, key=_tie_breaker)
    rejected = [take for take in takes if take.rejection]
    usable = [replace(take, reward=mix.combine(take.parts)) for take in takes if not take.rejection]
    matchers = [mix.columns[index] for index in mix.matchers]
    if not any(matcher.weight for matcher in matchers):
        return _listed(_ordered(usable, lambda take: take.reward)) + rejected
    # How well the wrong sound was recorded does not matter, so those go by their match alone.
    ahead = _ordered([t for t in usable if not t.weak_match], lambda take: take.reward)
    weak = [take for take in usable if take.weak_match]
    behind = _ordered(weak, lambda take: sum(take.scores[each.label] for each in matchers))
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
