"""A sound and a recording make a new sound, whose takes are edits of that recording."""

from dataclasses import asdict

from ..audio import Clip, check_size
from ..diffusion import Inpainter, Source, Varier
from ..errors import ScoreError
from ..loudness import SILENCE_DBFS, rejection
from ..settings import Edit, Vary
from .patch import Patched
from .regions import locate
from .vary import Varied

_REMEDIES = {
    "not finite": "holds samples that are not numbers. Export it again from where it came from",
    "silent": f"is silent: it never reaches {SILENCE_DBFS:g} dBFS. Choose one with sound in it",
}


def check_recording(recording: Clip) -> None:
    channels, frames = recording.samples.shape
    if not channels * frames:
        raise ScoreError("The source audio is empty. Choose a recording with sound in it.")
    check_size("The source audio", channels, frames, recording.sample_rate)
    centred = recording.samples - recording.samples.mean(1, keepdim=True)
    if fault := rejection(Clip(centred, recording.sample_rate)):
        raise ScoreError(f"The source audio {_REMEDIES[fault]}.")


def describe_edit(edit: Edit, source_name: str) -> dict[str, object]:
    """What an edit adds to its sound's recipe."""
    values = {k: v if isinstance(v, bool) else float(v) for k, v in asdict(edit).items()}
    return {"mode": edit.mode, **values, "source": source_name}


def edited(source: Source, recording: Clip, edit: Edit, name: str) -> Source:
    if "edit" in source.recipe:
        raise ScoreError(
            "This sound is already an edit. To edit again, take the sound from Describe Sound and "
            "the source audio from Audition Takes."
        )
    check_recording(recording)
    made: Source
    if isinstance(edit, Vary) and isinstance(source, Varier):
        made = Varied(source, recording, edit.strength)
    elif not isinstance(edit, Vary) and isinstance(source, Inpainter):
        made = Patched(source, recording, locate(edit, recording, source.seconds))
    else:
        raise ScoreError(
            f"{source.recipe['model']} cannot {edit.mode}, which needs EzAudio's inpainting. "
            "Use Describe Sound with EzAudio, or choose vary."
        )
    made.recipe = made.recipe | {"edit": describe_edit(edit, name)}
    return made
