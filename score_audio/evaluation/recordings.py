"""Find the audio files that a caption list names."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path, PurePosixPath

from ..audio.reading import files_in, is_audio
from ..errors import ScoreError
from .captions import Caption


class AudioFolder:
    """Finds a caption's file in any letter case, with either slash, with or without its suffix."""

    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            raise ScoreError(f"There is no folder at {folder}. Give the one that holds the audio.")
        self._by_path: dict[tuple[str, ...], list[Path]] = defaultdict(list)
        self._by_ending: dict[tuple[str, ...], list[Path]] = defaultdict(list)
        for file in filter(is_audio, files_in(folder)):
            relative = file.relative_to(folder)
            for parts in map(_parts, (str(relative), str(relative.with_suffix("")))):
                self._by_path[parts].append(file)
                for start in range(len(parts)):
                    self._by_ending[parts[start:]].append(file)

    def find(self, caption: Caption) -> Path | None:
        """One path must end with the other: "wind/1.wav" is never taken for "rain/1.wav"."""
        for name in caption.names:
            parts = _parts(name)
            shorter = [self._by_path.get(parts[start:]) for start in range(1, len(parts))]
            matches = [self._by_path.get(parts), self._by_ending.get(parts), *shorter]
            if not (files := next(filter(None, matches), None)):
                continue
            files = [file for file in files if name.endswith((file.name, file.stem))] or files
            if len(files) > 1:
                raise ScoreError(
                    f'"{name}" could be {files[0]} or {files[1]}. Give its whole path in the list.'
                )
            return files[0]
        return None


def _parts(path: str) -> tuple[str, ...]:
    composed = unicodedata.normalize("NFKC", path)  # macOS's split accents, and no-break spaces
    return PurePosixPath(composed.replace("\\", "/").casefold()).parts


def find_audio(
    captions: list[Caption], folder: Path, report: Callable[[str], None]
) -> list[tuple[Path, str]]:
    """The captions that have a recording, each with it. The rest are counted and reported."""
    if not captions[0].names:
        raise ScoreError('The captions name no files. Give them a header such as "file,caption".')
    audio = AudioFolder(folder)
    files = [audio.find(caption) for caption in captions]
    missing = [c.names[0] for c, file in zip(captions, files, strict=True) if file is None]
    if len(missing) == len(captions):
        raise ScoreError(
            f'None of the captions\' audio is in {folder}; the first is "{missing[0]}". '
            "Point --audio at the folder that holds it."
        )
    if missing:
        examples = ", ".join(missing[:3]) + (", ..." if len(missing) > 3 else "")
        report(f"{len(missing)} of {len(captions)} clips are missing from {folder}: {examples}")
    return [(file, c.text) for c, file in zip(captions, files, strict=True) if file]
