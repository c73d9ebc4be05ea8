"""Rank audio that was made elsewhere. It is judged on a copy and comes out untouched."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from glob import glob
from itertools import chain
from pathlib import Path

from .audio import Clip, check_size
from .composite import Reward
from .errors import ScoreError
from .jury import Entry, Jury
from .picks import digest
from .reading import files_in, is_audio, read_audio, read_origin
from .settings import MAX_CLIPS, check_prompt
from .takes import Take, TakeId, Takes, rank

Skip = Callable[[str], None]  # told why a file is left out
ImportedJury = Jury[tuple[str, str]]  # by name and prompt


def find_files(paths: Sequence[Path], skip: Skip) -> list[Path]:
    """The files named, and the audio in the folders. A lone file must be readable."""
    found: dict[Path, Path] = {}
    for path in chain.from_iterable(map(_expanded, paths)):
        if path.is_dir():
            for file in files_in(path):
                if is_audio(file):
                    found.setdefault(file.resolve(), file)
                else:
                    skip(f"{file} is not named as an audio or video file.")
        else:
            if list(paths) == [path] or not path.exists():
                read_origin(path)
            found.setdefault(path.resolve(), path)
    if not found:
        raise ScoreError(f"There is no audio or video file in {paths[0]}.")
    return list(found.values())


def _expanded(path: Path) -> list[Path]:
    """Windows' shells leave wildcards to the program."""
    pattern = str(path).replace("[", "[[]")
    return [path] if path.exists() else sorted(map(Path, glob(pattern))) or [path]  # noqa: PTH207


def rank_files(
    files: Sequence[Path], prompt: str, reward: Reward, matched: bool, skip: Skip
) -> Takes:
    """Files are read a few at a time. Each take's id is its path."""
    names = [str(file) for file in files]
    return _rank(names, lambda name: read_audio(Path(name)), prompt, reward, matched, Jury(), skip)


def rank_clips(
    clips: Sequence[Clip | Path],
    prompt: str,
    reward: Reward,
    matched: bool,
    jury: ImportedJury,
    skip: Skip = lambda _: None,
) -> Takes:
    """Each take's id follows from its samples or its file, so `jury` knows it when it comes again.

    Files are read a few at a time.
    """
    by_id: dict[str, Clip | Path] = {}
    names: dict[TakeId | str, str] = {}
    copies: Counter[str] = Counter()
    for number, clip in enumerate(clips, 1):
        if isinstance(clip, Path):
            key, name = stamp(clip), clip.stem
        else:
            check_size(f"Clip {number}", len(clip.samples), clip.samples.shape[1], clip.sample_rate)
            key, name = clip.digest(), (clip.origin and clip.origin.stem) or ""
        id_ = f"{key}:{copies[key]}"
        by_id[id_], names[id_] = clip, name
        copies[key] += 1

    def read(id_: str) -> Clip:
        clip = by_id[id_]
        return read_audio(clip) if isinstance(clip, Path) else clip

    return replace(_rank(list(by_id), read, prompt, reward, matched, jury, skip), names=names)


def stamp(path: Path) -> str:
    """Changes when the file does."""
    try:
        status = path.stat()
    except OSError:  # reading it will say why
        return digest(str(path))
    return digest([str(path), status.st_size, status.st_mtime_ns])


def _rank(
    names: Sequence[str],
    read: Callable[[str], Clip],
    prompt: str,
    reward: Reward,
    matched: bool,
    jury: ImportedJury,
    skip: Skip,
) -> Takes:
    if not 0 < len(names) <= MAX_CLIPS:
        raise ScoreError(f"Give from 1 to {MAX_CLIPS} clips to rank, not {len(names)}.")
    prompt = check_prompt(prompt)
    reward.check(prompt, matched)
    reasons: list[str] = []

    def load(keys: list[tuple[str, str]]) -> Iterator[Entry]:
        for key in keys:
            try:
                clip = read(key[0])
            except ScoreError as error:
                reasons.append(str(error))
                skip(str(error))
            else:
                yield Entry(key, clip, prompt)

    # Sorted, since a clip's neighbours in a batch move the last digits of its scores.
    verdicts = jury.judge([(name, prompt) for name in sorted(names)], load, reward.judges, matched)
    if not verdicts:
        raise ScoreError(f"None of the files could be read. {reasons[0]}")
    judged = [(name, 0, verdicts[name, prompt]) for name in names if (name, prompt) in verdicts]
    is_the_papers = reward.is_fixed and not matched
    ranked = rank(judged, reward, sift=not is_the_papers)

    def audio(take: Take) -> Clip:
        return read(str(take.id)).as_own()

    return Takes(ranked, reward, prompt, matched, audio, preview=audio)
