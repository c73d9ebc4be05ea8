"""Measure each reward's mean and spread on captioned recordings, and keep them in a file."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from ..directions import AVOID, LIKE, TIMING
from ..errors import MALFORMED, ScoreError, first_line
from ..settings import MAX_CLIPS
from .composite import NO_SPREAD, Reward, Statistics, loudness_name, only_term, standardize
from .judge import Brief, Judge
from .jury import Jury, file_subject

FORMAT = "score-audio statistics"
VERSION = 1
_MAX_BYTES = 2**20

Pair = tuple[Path, str]  # a recording and its caption


@dataclass(frozen=True)
class Measured:
    mean: float
    std: float
    checkpoint: str
    fingerprint: str


@dataclass(frozen=True)
class Calibration:
    matched: bool
    clips: int
    rewards: dict[str, Measured]  # by axis

    def apply(self, reward: Reward) -> Reward:
        """Standardize a single reward, if this was measured with its checkpoint."""
        term = only_term(reward)
        if (measured := self.rewards.get(term.axis)) is None:
            is_direction = term.axis in (LIKE, AVOID, TIMING)
            advice = "Standardize it on the first takes" if is_direction else "Calibrate again"
            raise ScoreError(f"The statistics have no {term.axis.upper()}. {advice}.")
        if measured.fingerprint != term.judge.fingerprint:
            raise ScoreError(
                f"The statistics were measured with {measured.checkpoint} "
                f"({measured.fingerprint}), but the reward uses {term.judge.checkpoint} "
                f"({term.judge.fingerprint}). Load that checkpoint, or calibrate with this one."
            )
        return standardize(reward, Statistics(measured.mean, measured.std, self.matched))

    def to_json(self) -> str:
        content = {
            "format": FORMAT,
            "version": VERSION,
            "loudness": loudness_name(self.matched),
            "clips": self.clips,
            "rewards": {axis: asdict(measured) for axis, measured in self.rewards.items()},
        }
        return json.dumps(content, indent=2) + "\n"


def read_calibration(path: Path) -> Calibration:
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise ValueError("too large")
        content = json.loads(path.read_bytes())
        if content["format"] != FORMAT:
            raise ValueError("another format")
        if content["version"] > VERSION:
            raise ScoreError(f"{path} was written by a newer release of SCORE. Update to read it.")
        rewards = {
            axis: Measured(float(r["mean"]), float(r["std"]), r["checkpoint"], r["fingerprint"])
            for axis, r in content["rewards"].items()
        }
        matched = {loudness_name(m): m for m in (True, False)}[content["loudness"].lower()]
        return Calibration(matched, int(content["clips"]), rewards)
    except OSError as error:
        raise ScoreError(f"{path} cannot be read: {error.strerror}.") from None
    except MALFORMED as error:
        why = f"no {error}" if isinstance(error, KeyError) else first_line(error)
        raise ScoreError(
            f"{path} is not a statistics file ({why}). Make one with score-audio calibrate."
        ) from None


def score_pairs(
    pairs: Sequence[Pair], jury: Jury, skip: Callable[[str], None]
) -> dict[str, list[float]]:
    """Raw scores by axis, of the pairs that can be judged. `skip` is told about the others."""
    if len(pairs) > MAX_CLIPS:
        raise ScoreError(f"Calibrate on at most {MAX_CLIPS} clips, not {len(pairs)}.")
    paths, subjects = [], []
    for path, caption in dict.fromkeys(pairs):
        try:
            for judge in jury.judges:
                judge.check_prompt(caption)
        except ScoreError as error:
            skip(str(error))
        else:
            paths.append(path)
            subjects.append(file_subject(path, Brief(caption), skip))

    jury.store.begin()
    columns: dict[str, list[float]] = {axis: [] for judge in jury.judges for axis in judge.axes}
    for path, verdict in zip(paths, jury.judge(subjects), strict=True):
        if verdict is None:
            continue
        if verdict.rejection:
            skip(f"{path} is {verdict.rejection}.")
            continue
        for scores in verdict.scores.values():
            for axis, score in scores.items():
                columns[axis].append(score)
    return columns


def calibrate(
    columns: dict[str, list[float]], judges: Sequence[Judge], matched: bool
) -> Calibration:
    clips = len(next(iter(columns.values())))
    if clips < 2 or any(np.std(scores) < NO_SPREAD for scores in columns.values()):
        raise ScoreError(
            f"The {clips} clips that could be judged have no spread. "
            "Calibrate on at least two different recordings, and ideally hundreds."
        )
    rewards = {
        axis: Measured(
            float(np.mean(columns[axis])), float(np.std(columns[axis])), j.checkpoint, j.fingerprint
        )
        for j in judges
        for axis in j.axes
    }
    return Calibration(matched, clips, rewards)
