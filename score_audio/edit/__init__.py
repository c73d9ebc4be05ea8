"""A sound and a recording make a new sound, whose takes are edits of that recording."""

import math
from dataclasses import asdict

from ..audio import Clip, check_size
from ..diffusion import Inpainter, Source, Varier
from ..errors import ScoreError
from ..loudness import SILENCE_DBFS, from_decibels
from ..settings import Edit, Replace, Vary
from .patch import Patched
from .regions import locate
from .target import find_target
from .vary import Varied

LATER_FIELDS = {"level": None, "channels": ""}  # left out at these values, so saved picks hold


def check_edit(recording: Clip, edit: Edit, window_seconds: float) -> None:
    """All that can be refused without a model."""
    channels, frames = recording.samples.shape
    if not channels * frames:
        raise ScoreError("The source audio is empty. Choose a recording with sound in it.")
    check_size("The source audio", channels, frames, recording.sample_rate)
    swing = float((recording.samples.amax(1) - recording.samples.amin(1)).max())
    if not math.isfinite(swing):
        raise ScoreError(
            "The source audio holds samples that are not numbers. "
            "Export it again from where it came from."
        )
    has_level = isinstance(edit, Replace) and edit.level is not None
    if swing / 2 < from_decibels(SILENCE_DBFS) and not has_level:
        raise ScoreError(
            f"The source audio is silent: it never reaches {SILENCE_DBFS:g} dBFS. Choose one with "
            "sound in it, or replace a region at a level in dB."
        )
    if not isinstance(edit, Vary):
        find_target(edit, recording, locate(edit, recording, window_seconds))


def describe_edit(edit: Edit, source_name: str) -> dict[str, object]:
    """What an edit adds to its sound's recipe."""
    values = {
        key: value if isinstance(value, bool | str) else float(value)
        for key, value in asdict(edit).items()
        if (key, value) not in LATER_FIELDS.items()
    }
    return {"mode": edit.mode, **values, "source": source_name}


def edited(source: Source, recording: Clip, edit: Edit, name: str) -> Source:
    if "edit" in source.recipe:
        raise ScoreError(
            "This sound is already an edit. To edit again, take the sound from Describe Sound and "
            "the source audio from Audition Takes."
        )
    made: Source
    if isinstance(edit, Vary) and isinstance(source, Varier):
        check_edit(recording, edit, math.inf)
        made = Varied(source, recording, edit.strength)
    elif not isinstance(edit, Vary) and isinstance(source, Inpainter):
        check_edit(recording, edit, source.seconds)
        region = locate(edit, recording, source.seconds)
        target = find_target(edit, recording, region)
        made = Patched(source.for_inpainting(), recording, region, target)
    else:
        raise ScoreError(
            f"{source.recipe['model']} cannot {edit.mode}, which needs EzAudio's inpainting. "
            "Use Describe Sound with EzAudio, or choose vary."
        )
    made.recipe = made.recipe | {"edit": describe_edit(edit, name)}
    return made
