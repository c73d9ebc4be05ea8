"""Put clips before the judges, and remember what they said."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

from cachetools import LRUCache

from .audio import Clip
from .flaws import Flaws, unwanted
from .hearing import hear
from .rewards.judge import Embedding, Judge
from .settings import MAX_CLIPS

Key = TypeVar("Key", bound=Hashable)

_SITTING_SAMPLES = 2**24  # audio held at once; each judge is loaded once per sitting


class Entry(NamedTuple):
    key: Hashable
    clip: Clip
    prompt: str


@dataclass
class Verdict:
    rejection: str | None
    scores: dict[str, dict[str, float]] = field(default_factory=dict)  # by fingerprint, by axis
    flaws: Flaws = field(default_factory=dict)
    embeddings: dict[str, Embedding] = field(default_factory=dict)  # by fingerprint

    def of(self, judges: Sequence[Judge]) -> "Verdict":
        """A score that is not finite rejects a clip only for rewards that use that judge."""
        for judge in judges if not self.rejection else ():
            if not all(map(math.isfinite, self.scores[judge.fingerprint].values())):
                return Verdict(f"unscorable by {judge.title}")
        return self


class Jury(Generic[Key]):
    """A key must always stand for the same clip and prompt."""

    def __init__(self) -> None:
        self._verdicts: LRUCache[tuple[Hashable, bool], Verdict] = LRUCache(2 * MAX_CLIPS)

    def judge(
        self,
        keys: Sequence[Key],
        load: Callable[[list[Key]], Iterable[Entry]],
        judges: Sequence[Judge],
        matched: bool,
    ) -> dict[Key, Verdict]:
        """Verdicts in the order of `keys`. `load` is asked only for clips that still lack one.

        It may leave out clips that it cannot read; those get no verdict.
        """
        open_keys = [k for k in keys if any(self._lacks(k, matched, judge) for judge in judges)]
        done = 0
        for sitting in _sittings(self._admit(load(open_keys), matched)):
            for judge in judges:
                entries = [entry for entry in sitting if self._lacks(entry.key, matched, judge)]
                before = done + len(sitting) - len(entries)
                self._score(judge, entries, matched, before, len(open_keys))
            done += len(sitting)
        known = ((key, self._verdicts.get((key, matched))) for key in keys)
        return {key: verdict.of(judges) for key, verdict in known if verdict}

    def _lacks(self, key: Hashable, matched: bool, judge: Judge) -> bool:
        verdict = self._verdicts.get((key, matched))
        return verdict is None or not (verdict.rejection or judge.fingerprint in verdict.scores)

    def _admit(self, entries: Iterable[Entry], matched: bool) -> Iterator[Entry]:
        for key, clip, prompt in entries:
            heard = hear(clip, matched)
            blank = Verdict(heard.rejection, flaws=unwanted(heard.flaws, prompt))
            if not self._verdicts.setdefault((key, matched), blank).rejection:
                yield Entry(key, heard.clip, prompt)

    def _score(
        self, judge: Judge, entries: list[Entry], matched: bool, done: int, total: int
    ) -> None:
        def report() -> None:
            judge.runtime.progress(f"Scoring with {judge.title}", done, total)

        rows = judge.listen([e.clip for e in entries], [e.prompt for e in entries], report)
        for entry, (scores, embedding) in zip(entries, rows, strict=True):
            verdict = self._verdicts[entry.key, matched]
            verdict.scores[judge.fingerprint] = scores
            verdict.embeddings[judge.fingerprint] = embedding
            done += 1
            report()


def _sittings(entries: Iterable[Entry]) -> Iterator[list[Entry]]:
    sitting, samples = [], 0.0
    for entry in entries:
        sitting.append(entry)
        samples += max(entry.clip.samples.numel(), 48_000 * entry.clip.seconds)  # once resampled
        if samples >= _SITTING_SAMPLES:
            yield sitting
            sitting, samples = [], 0
    if sitting:
        yield sitting
