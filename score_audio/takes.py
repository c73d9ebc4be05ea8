"""Takes: what names one, and a pool of them ranked by a reward."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from .audio import Clip, Spliced
from .composite import Reward, best_first
from .errors import AllRejected, ScoreError
from .flaws import QUALITY_AXES
from .jury import Verdict
from .matching import LEAST_MATCH, weak_matches
from .settings import MAX_ROUNDS, Plan

EARLIER_RUN = -1  # the round of a take that was carried over into a pool
_SKIPS_SHOWN = 3
_GENERATION = re.compile(r"/(\d{1,4})(?:~(\d(?:\.\d+)?(?:e-\d+)?))?:(\d{1,6})", re.ASCII)
_TAKE_ID = re.compile(
    rf"(\d{{1,20}}):(\d{{1,6}})(?:{_GENERATION.pattern}){{0,{MAX_ROUNDS}}}", re.ASCII
)


@dataclass(frozen=True)
class TakeId:
    """All of a generated take's randomness. With its sound, enough to render it again.

    A child joins the schedule at `fork_step`. With a mutation it starts from the latent that its
    parent had there; without, from its finished parent under fresh noise.
    """

    seed: int
    index: int  # the nth founder of this seed, or the nth child of its parent at this fork
    parent: "TakeId | None" = None
    fork_step: int = 0
    mutation: float | None = None

    def child(self, fork_step: int, index: int, mutation: float | None = None) -> "TakeId":
        mutation = None if mutation is None else float(mutation)  # 1 and 1.0 name one take
        return TakeId(self.seed, index, self, fork_step, mutation)

    @property
    def founder(self) -> "TakeId":
        return self.parent.founder if self.parent else self

    @staticmethod
    def parse(text: str) -> "TakeId":
        if not (whole := _TAKE_ID.fullmatch(text)):
            raise ScoreError(f'"{text[:60]}" does not name a take. A take is named like 0:3.')
        take = TakeId(int(whole[1]), int(whole[2]))
        for fork_step, mutation, index in _GENERATION.findall(text):
            if int(fork_step) <= (take.fork_step if mutation else 0) or float(mutation or 0) > 1:
                raise ScoreError(f'"{text[:60]}" does not name a take: its lineage is impossible.')
            take = take.child(int(fork_step), int(index), float(mutation) if mutation else None)
        return take

    def __str__(self) -> str:
        """This text keys the take's noise: changing it changes every take."""
        if self.parent is None:
            return f"{self.seed}:{self.index}"
        mutation = "" if self.mutation is None else f"~{self.mutation}"
        return f"{self.parent}/{self.fork_step}{mutation}:{self.index}"


def founders(seed: int, count: int) -> list[TakeId]:
    return [TakeId(seed, index) for index in range(count)]


@dataclass(frozen=True)
class Take:
    id: TakeId | str  # imported audio goes by its name
    number: int  # from 1, in the order made
    round: int = 0  # of an evolution; founders are round 0
    rejection: str | None = None
    scores: dict[str, float] = field(default_factory=dict)  # raw, by label
    parts: tuple[float, ...] = ()  # per term: z, or rank
    reward: float | None = None
    flaws: tuple[str, ...] = ()  # they count against its quality in `parts`, but not in `scores`
    weak_match: bool = False  # of a library's clips


@dataclass(frozen=True)
class Takes:
    ranked: list[Take]  # best first, rejected last
    reward: Reward
    prompt: str
    matched: bool
    audio: Callable[[Take], Clip]  # as the user gets it
    preview: Callable[[Take], Clip]  # the part of that to audition, at any level
    spliced: Callable[[Take], Spliced] | None = None  # for export, where that is not `audio`
    names: Mapping[TakeId | str, str] = field(default_factory=dict)  # of imported files
    skipped: tuple[str, ...] = ()  # why some were left out
    origin: str = ""  # takes of the same origin and id sound the same
    recipe: dict[str, Any] | None = None  # None for imported audio
    plan: Plan | None = None
    nfe: int = 0  # denoiser calls from a cold start
    nfe_done: int = 0  # those that this run had to make
    including: Callable[[TakeId], "Takes"] | None = None  # these and one more of the same sound
    recalled: bool = False  # found by an earlier search, perhaps under another reward
    whole: bool = True  # false when a single take was rebuilt without its search
    picked: Take | None = None
    variations: tuple[Take, ...] = ()

    @property
    def best(self) -> Take:
        return self.ranked[0]

    @property
    def chosen(self) -> Take:
        return self.picked or self.best

    @cached_property
    def usable(self) -> list[Take]:
        return [take for take in self.ranked if not take.rejection]

    @property
    def remarks(self) -> list[str]:
        """On the result. Those on the prompt alone can be made before any work."""
        found = [f"Skipped: {why}" for why in self.skipped[:_SKIPS_SHOWN]]
        if len(self.skipped) > _SKIPS_SHOWN:
            found.append(f"Skipped {len(self.skipped) - _SKIPS_SHOWN} more.")
        if (matcher := self.reward.matcher) is not None:
            label = self.reward.labels[matcher]
            if max(take.scores[label] for take in self.usable) < LEAST_MATCH:
                found.append(
                    "CLAP hears the prompt in none of these, so their order says little about it."
                )
        return found


def rank(
    judged: Sequence[tuple[TakeId | str, int, Verdict]], reward: Reward, sift: bool = False
) -> list[Take]:
    """Order (id, round, verdict) triples. With `sift`, weak matches follow all the others."""
    # Imported clips go by name, so that the order in which they came never breaks a tie.
    blanks = sorted(
        ((Take(id_, n, round_, v.rejection), v) for n, (id_, round_, v) in enumerate(judged, 1)),
        key=lambda blank: blank[0].id if isinstance(blank[0].id, str) else "",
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
    terms, labels, matcher = reward.terms, reward.labels, reward.matcher if sift else None
    scores = np.array([[v.scores[t.judge.fingerprint][t.axis] for t in terms] for _, v in valid])
    weak = np.zeros(len(valid), bool)
    if matcher is not None:
        embeddings = [v.embeddings[terms[matcher].judge.fingerprint] for _, v in valid]
        weak = weak_matches(scores[:, matcher], np.stack(embeddings))
    costs = [sum(verdict.flaws.values()) for _, verdict in valid]
    net = scores - np.outer(costs, [term.axis in QUALITY_AXES for term in terms])
    parts = reward.parts(net, first=net[~weak & [take.round == 0 for take, _ in valid]])
    rewards = reward.combine(parts).tolist()
    takes = [
        replace(
            take,
            scores=dict(zip(labels, scores[row].tolist(), strict=True)),
            parts=tuple(parts[row].tolist()),
            reward=rewards[row],
            flaws=tuple(verdict.flaws),
            weak_match=bool(weak[row]),
        )
        for row, (take, verdict) in enumerate(valid)
    ]
    if matcher is None or terms[matcher].weight == 0:
        return _ordered(takes, lambda take: take.reward) + rejected
    # How well the wrong sound was recorded does not matter, so those go by their match alone.
    ahead = _ordered([t for t in takes if not t.weak_match], lambda take: take.reward)
    behind = _ordered([t for t in takes if t.weak_match], lambda t: t.scores[labels[matcher]])
    return ahead + behind + rejected


def _ordered(takes: list[Take], measure: Callable[[Take], Any]) -> list[Take]:
    return [takes[index] for index in best_first(list(map(measure, takes)))]
