"""Put clips before the judges. What they say goes into the store, so no clip is heard twice."""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np
import safetensors.torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from ..audio.clip import Clip
from ..audio.reading import read_audio
from ..errors import ScoreError
from ..runtime.devices import Progress
from ..runtime.entries import Key
from ..runtime.keys import digest, stamp
from ..runtime.store import Store
from .flaws import CUT_OFF, Flaws, unwanted
from .hearing import delayed, hear
from .judge import Brief, Judge

JUDGING = 2  # raise it when what the judges hear, or how they score it, changes
_GROUP_SAMPLES = 2**24  # audio held at once; each judge is loaded once for a group


class Subject(NamedTuple):
    """A clip to judge, and its place in the store."""

    shelf: str
    item: str
    brief: Brief
    read: Callable[[], Clip | None]  # None leaves it out
    checksum: int = 0  # of its audio, if the shelf does not say that
    delay: float = 0  # in seconds, of the copy that the judges get


@dataclass
class Verdict:
    rejection: str | None
    scores: dict[str, dict[str, float]] = field(default_factory=dict)  # by fingerprint, by axis
    flaws: Flaws = field(default_factory=dict)
    embeddings: dict[str, NDArray[np.float16]] = field(default_factory=dict)  # by fingerprint
    seconds: float = 0
    waveform: Sequence[int] = ()


def averaged(verdicts: Sequence[Verdict]) -> Verdict:
    """The first, with the mean scores of all that have some."""
    scored = [verdict.scores for verdict in verdicts if not verdict.rejection]
    scores = {
        judge: {axis: fmean(each[judge][axis] for each in scored) for axis in by_axis}
        for judge, by_axis in verdicts[0].scores.items()
    }
    return replace(verdicts[0], scores=scores)


class _Hearing(NamedTuple):
    """What is measured of a clip without a judge."""

    rejection: str | None
    flaws: Flaws
    seconds: float
    waveform: Sequence[int]


@dataclass(eq=False)
class _Case:
    subject: Subject
    hearing: _Hearing | None = None
    impressions: dict[str, Tensor] = field(default_factory=dict)  # by their judge's `hearing`


class _Heard(NamedTuple):
    case: _Case
    clip: Clip
    in_time: Clip | None  # for a judge that keeps time


@dataclass(frozen=True)
class Jury:
    judges: Sequence[Judge]
    matched: bool
    store: Store

    @cached_property
    def _listeners(self) -> list[Judge]:
        return list({judge.ears.hearing: judge.ears for judge in self.judges}.values())

    def judge(
        self, subjects: Sequence[Subject], progress: Progress | None = None
    ) -> list[Verdict | None]:
        """A verdict for each subject that could be read."""
        progress = progress or self.judges[0].runtime.progress
        self.store.touch({subject.shelf for subject in subjects})
        cases = [self._recall(subject) for subject in subjects]
        open_cases, done = list(filter(self._is_open, cases)), 0
        for group in _groups(self._hear(open_cases)):
            done += len(group)
            for judge in self._listeners:
                self._listen(judge, group, progress, done, len(open_cases))
        return [self._verdict(case) for case in cases]

    def _key(self, subject: Subject, judge: Judge | None = None) -> Key:
        rules: list[object] = [JUDGING, self.matched, subject.checksum]
        if subject.delay:
            rules.append(subject.delay)
        if judge:
            prompt = subject.brief.prompt if judge.reads_prompts else None
            rules += [judge.hearing, judge.checksum, judge.axes, prompt]
        kind = "impression" if judge else "hearing"
        return Key(subject.shelf, subject.item, f"{kind} {digest(rules)}")

    def _recall(self, subject: Subject) -> _Case:
        case = _Case(subject)
        if kept := self.store.read(self._key(subject)):
            case.hearing = _Hearing(*json.loads(kept.content))
        for judge in self._listeners:
            if kept := self.store.read(self._key(subject, judge)):
                case.impressions[judge.hearing] = safetensors.torch.load(kept.content)["impression"]
        return case

    def _is_open(self, case: _Case) -> bool:
        return not case.hearing or not (
            case.hearing.rejection or len(case.impressions) == len(self._listeners)
        )

    def _hear(self, cases: Iterable[_Case]) -> Iterator[_Heard]:
        for case in cases:
            if (clip := case.subject.read()) is None:
                case.hearing = None
                continue
            heard = hear(clip, self.matched)
            waveform = () if heard.rejection else clip.waveform()
            flaws = {**heard.flaws, CUT_OFF: 0} if clip.is_cut_off else heard.flaws
            case.hearing = _Hearing(heard.rejection, flaws, clip.seconds, waveform)
            self.store.write({self._key(case.subject): json.dumps(case.hearing).encode()})
            if not heard.rejection:
                keeps_time = any(judge.keeps_time for judge in self._listeners)
                in_time = clip.downmixed() if keeps_time else None
                yield _Heard(case, delayed(heard.clip, case.subject.delay), in_time)

    def _listen(
        self, judge: Judge, group: list[_Heard], progress: Progress, done_after: int, total: int
    ) -> None:
        unheard = [
            (case, in_time if in_time and judge.keeps_time else clip)
            for case, clip, in_time in group
            if judge.hearing not in case.impressions
        ]
        if not unheard:
            return
        done = done_after - len(unheard)

        def report() -> None:
            progress(f"Scoring with {judge.title}", done, total)

        clips, prompts = [c for _, c in unheard], [case.subject.brief.prompt for case, _ in unheard]
        for (case, _), impression in zip(
            unheard, judge.listen(clips, prompts, report), strict=True
        ):
            case.impressions[judge.hearing] = impression
            if impression.isfinite().all():  # or a passing fault would reject the clip for good
                content = safetensors.torch.save({"impression": impression})
                self.store.write({self._key(case.subject, judge): content})
            done += 1
        report()

    def _verdict(self, case: _Case) -> Verdict | None:
        if case.hearing is None:
            return None
        (rejection, flaws, seconds, waveform), brief = case.hearing, case.subject.brief
        verdict = Verdict(rejection, {}, unwanted(flaws, brief.prompt), {}, seconds, waveform)
        for judge in () if rejection else self.judges:
            impression = case.impressions[judge.ears.hearing]
            verdict.scores[judge.fingerprint] = scores = judge.interpret(impression, brief)
            if not all(map(math.isfinite, scores.values())):
                return Verdict(f"unscorable by {judge.title}")
            if judge.ears.embeds:
                unit = F.normalize(impression, dim=0)
                verdict.embeddings[judge.fingerprint] = unit.half().numpy()
        return verdict


def file_subject(path: Path, brief: Brief, skip: Callable[[str], None]) -> Subject:
    """`skip` is told why, if the file turns out to be unreadable."""

    def read() -> Clip | None:
        try:
            return read_audio(path)
        except ScoreError as error:
            skip(str(error))
            return None

    return Subject(stamp(path), "", brief, read)


def _groups(heard: Iterable[_Heard]) -> Iterator[list[_Heard]]:
    group, samples = [], 0.0
    for each in heard:
        group.append(each)
        for clip in filter(None, (each.clip, each.in_time)):
            samples += max(clip.samples.numel(), 48_000 * clip.seconds)  # once resampled
        if samples >= _GROUP_SAMPLES:
            yield group
            group, samples = [], 0
    if group:
        yield group
