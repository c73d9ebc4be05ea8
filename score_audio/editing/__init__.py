"""New sounds from a sound: edits of a recording, one-shots, beds and timed takes."""

import math
from dataclasses import replace

from ..audio.clip import Clip, check_size
from ..audio.loudness import SILENCE_DBFS, from_decibels
from ..diffusion.recipe import SourceName
from ..diffusion.source import Inpainter, Looper, Sound
from ..errors import ScoreError
from ..runtime.keys import digest
from ..settings import Edit, Form, OneShot, Replace, Sampling, Vary
from .bed import BedFinish, bed_source
from .one_shot import OneShotFinish
from .patch import Patch
from .regions import locate
from .target import find_target
from .vary import VaryFinish, varied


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


def edited(sound: Sound, recording: Clip, edit: Edit, named: SourceName | None = None) -> Sound:
    """Unless it is `named`, as a generated take is, the recording is the user's own audio."""
    recipe, generator = sound.recipe, sound.generator
    if generator is None:
        raise ScoreError(
            f"This sound is already {recipe.kind}. To edit it, take the sound from Describe Sound "
            "and the source audio from Audition Takes."
        )
    recording = recording if named else recording.as_own()
    check_edit(recording, edit, _window_seconds(sound, edit))
    name, version = named or (recording.identity(), _decoding(recording))
    exact = digest([recipe.exact, version, recording.speakers])
    recipe = replace(recipe, edit=edit, edited=name, exact=exact)
    if isinstance(edit, Vary):
        recording = replace(recording, loops=recording.repeats and isinstance(generator, Looper))
        return Sound(recipe, varied(generator, recording, edit.strength), VaryFinish(recording))
    assert isinstance(generator, Inpainter)
    region = locate(edit, recording, generator.inpainting.seconds)
    target = find_target(edit, recording, region)
    patch = Patch(generator, sound.source.sample_rate, recording, region, target)
    return Sound(replace(recipe, sampling=generator.inpainting), patch.source, patch.finish)


def shaped(sound: Sound, form: Form | None) -> Sound:
    if form is None:
        return sound
    if sound.generator is None:
        raise ScoreError(f"Make a {form.kind} of a plain sound, straight from Describe Sound.")
    recipe = replace(sound.recipe, form=form)
    if isinstance(form, OneShot):
        return Sound(recipe, sound.source, OneShotFinish(form.seconds))
    if not isinstance(sound.generator, Looper) or not isinstance(recipe.sampling, Sampling):
        raise ScoreError(f"{recipe.model} cannot make a loop. Use Describe Sound with EzAudio.")
    return Sound(recipe, bed_source(sound.generator, recipe.sampling.seconds, form), BedFinish())


def _window_seconds(sound: Sound, edit: Edit) -> float:
    if isinstance(edit, Vary):
        return math.inf
    if not isinstance(sound.generator, Inpainter):
        raise ScoreError(
            f"{sound.recipe.model} cannot {edit.mode}, which needs EzAudio's inpainting. "
            "Use Describe Sound with EzAudio, or choose vary."
        )
    return sound.generator.inpainting.seconds


def _decoding(recording: Clip) -> str:
    """Lossy audio is named by its file's content, which decoders turn into different samples."""
    return recording.digest() if recording.origin and recording.origin.checksum else ""
