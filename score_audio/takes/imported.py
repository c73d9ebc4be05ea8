"""Rank audio that was made elsewhere. It is judged on a copy and comes out untouched."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from glob import glob
from itertools import chain
from pathlib import Path

from ..audio.clip import Clip, check_size
from ..audio.reading import files_in, is_audio, read_origin
from ..errors import ScoreError
from ..rewards.composite import Reward
from ..rewards.judge import Brief
from ..rewards.jury import Jury, Subject, file_subject
from ..runtime.keys import dated, digest, real_path
from ..runtime.store import Store
from ..settings import MAX_CLIPS, check_prompt
from .media import OwnAudio, OwnFile
from .ranking import Judged, Ranking, rank

Skip = Callable[[str], None]  # told why a file is left out
_SKIPS_SHOWN = 3


def skipped_notes(reasons: Sequence[str]) -> list[str]:
    more = len(reasons) - _SKIPS_SHOWN
    return [f"Skipped: {why}" for why in reasons[:_SKIPS_SHOWN]] + [f"Skipped {more} more."] * (
        more > 0
    )


def find_files(paths: Sequence[Path], skip: Skip) -> list[Path]:
    """The files named, and the audio in the folders. A lone file must be readable."""
    found: dict[Path, Path] = {}
    for path in chain.from_iterable(map(_expanded, paths)):
        if path.is_dir():
            for file in files_in(path):
                if is_audio(file):
                    found.setdefault(real_path(file), file)
                else:
                    skip(f"{file} is not named as an audio or video file.")
        else:
            if list(paths) == [path] or not path.exists():
                read_origin(path)
            found.setdefault(real_path(path), path)
    if not found:
        raise ScoreError(f"There is no audio or video file in {paths[0]}.")
    return list(found.values())


def _expanded(path: Path) -> list[Path]:
    """Windows' shells leave wildcards to the program."""
    pattern = str(path).replace("[", "[[]")
    return [path] if path.exists() else sorted(map(Path, glob(pattern))) or [path]  # noqa: PTH207


def rank_files(
    files: Sequence[Path], prompt: str, reward: Reward, matched: bool, store: Store, skip: Skip
) -> Ranking:
    """Each take's id is its path."""
    clips = {str(file): file for file in files}
    return _rank(clips, {path: path for path in clips}, prompt, reward, matched, store, skip)


def rank_clips(
    clips: Sequence[Clip | Path],
    prompt: str,
    reward: Reward,
    matched: bool,
    store: Store,
    skip: Skip = lambda _: None,
    names: Sequence[str] = (),
) -> Ranking:
    """Each take's id follows from its samples or its file, so a pick finds it in any order."""
    by_id: dict[str, Clip | Path] = {}
    copies: Counter[str] = Counter()
    for number, clip in enumerate(clips, 1):
        if isinstance(clip, Path):
            key = digest([str(clip), dated(clip)])
        else:
            check_size(f"Clip {number}", len(clip.samples), clip.samples.shape[1], clip.sample_rate)
            key = clip.digest()
        by_id[f"{key}:{copies[key]}"] = clip
        copies[key] += 1
    return _rank(
        by_id, dict(zip(by_id, names or by_id, strict=True)), prompt, reward, matched, store, skip
    )


def _rank(
    clips: Mapping[str, Clip | Path],
    names: Mapping[str, str],
    prompt: str,
    reward: Reward,
    matched: bool,
    store: Store,
    skip: Skip,
) -> Ranking:
    if not 0 < len(clips) <= MAX_CLIPS:
        raise ScoreError(f"Give from 1 to {MAX_CLIPS} clips to rank, not {len(clips)}.")
    brief = Brief(check_prompt(prompt))
    reward.check(brief.prompt, matched)
    reasons: list[str] = []

    def skipping(why: str) -> None:
        reasons.append(why)
        skip(why)

    def subject(id_: str) -> Subject:
        if isinstance(clip := clips[id_], Path):
            return file_subject(clip, brief, skipping)
        return Subject(id_.partition(":")[0], "", brief, lambda: clip)

    files = {i: OwnFile(c.absolute(), dated(c)) for i, c in clips.items() if isinstance(c, Path)}
    wired = {id_: clip for id_, clip in clips.items() if isinstance(clip, Clip)}
    media = OwnAudio({**files, **wired}, names)
    store.begin()
    ids = sorted(clips)  # since a clip's neighbours in a batch move the last digits of its scores
    found = Jury(reward.judges, matched, store).judge(list(map(subject, ids)))
    verdicts = dict(zip(ids, found, strict=True))
    if not (judged := [Judged(id_, 0, verdict) for id_ in clips if (verdict := verdicts[id_])]):
        raise ScoreError(f"None of the files could be read. {reasons[0]}")
    is_the_papers = reward.is_fixed and not matched
    ranked = rank(judged, reward, sift=not is_the_papers)
    return Ranking(ranked, reward.mix, brief.prompt, matched, media, store_remark=store.remark)
