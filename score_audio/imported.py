"""Rank audio that was made elsewhere. It is judged on a copy and comes out untouched."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from glob import glob
from itertools import chain
from pathlib import Path

from .audio import Clip, check_size, files_in, is_audio, open_audio, read_audio
from .composite import Reward
from .errors import ScoreError
from .jury import Entry, Jury
from .settings import MAX_CLIPS, check_prompt
from .takes import Take, Takes, rank

Skip = Callable[[str], None]  # told why a file is left out
ImportedJury = Jury[tuple[str, str]]  # by name and prompt


def find_files(paths: Sequence[Path], skip: Skip) -> list[Path]:
    """Audio files in the folders, and the files named. A named file must be readable."""
    found: dict[Path, Path] = {}
    for path in chain.from_iterable(map(_expanded, paths)):
        if path.is_dir():
            for file in files_in(path):
                if is_audio(file):
                    found.setdefault(file.resolve(), file)
                else:
                    skip(f"{file} is not WAV, AIFF, FLAC, Ogg or MP3.")
        else:
            with open_audio(path):
                found.setdefault(path.resolve(), path)
    if not found:
        raise ScoreError(f"There is no WAV, AIFF, FLAC, Ogg or MP3 file in {paths[0]}.")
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
    clips: Sequence[Clip], prompt: str, reward: Reward, matched: bool, jury: ImportedJury
) -> Takes:
    """Each take's id follows from its samples, so `jury` knows a clip when it comes again."""
    named: dict[str, Clip] = {}
    copies: Counter[str] = Counter()
    for number, clip in enumerate(clips, 1):
        check_size(f"Clip {number}", len(clip.samples), clip.samples.shape[1], clip.sample_rate)
        name = clip.digest()
        named[f"{name}:{copies[name]}"] = clip
        copies[name] += 1
    return _rank(list(named), named.__getitem__, prompt, reward, matched, jury, lambda _: None)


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

    def load(keys: list[tuple[str, str]]) -> Iterator[Entry]:
        for key in keys:
            try:
                clip = read(key[0])
            except ScoreError as error:
                skip(str(error))
            else:
                yield Entry(key, clip, prompt)

    # Sorted, since a clip's neighbours in a batch move the last digits of its scores.
    verdicts = jury.judge([(name, prompt) for name in sorted(names)], load, reward.judges, matched)
    if not verdicts:
        raise ScoreError("None of the files could be read. Use WAV, AIFF, FLAC, Ogg or MP3.")
    judged = [(name, 0, verdicts[name, prompt]) for name in names if (name, prompt) in verdicts]
    is_the_papers = reward.is_fixed and not matched
    ranked = rank(judged, reward, sift=not is_the_papers)

    def audio(take: Take) -> Clip:
        return read(str(take.id))

    return Takes(ranked, reward, prompt, matched, audio, preview=audio)
