"""Takes as small files to listen to, all at one loudness."""

import io

import soundfile

from ..audio.clip import Clip
from ..audio.loudness import CEILING_DBFS, ducked, from_decibels, matching_gain

HIGHEST_RATE = 48_000


def preview_flac(clip: Clip, level_with: Clip | None = None) -> bytes:
    """`level_with` lends its gain, so that the two can be compared."""
    clip = _playable(clip)
    reference = _playable(level_with) if level_with else clip
    heard = clip.scaled(matching_gain(reference, reference.downmixed()))
    heard = heard.resampled(min(clip.sample_rate, HIGHEST_RATE))
    samples, ceiling = heard.samples, from_decibels(CEILING_DBFS)
    if level_with and heard.peak > ceiling:  # such as the bang that a repair took out
        samples = ceiling * ducked(samples / ceiling, heard.sample_rate)
    buffer = io.BytesIO()
    soundfile.write(buffer, samples.T.numpy(), heard.sample_rate, "PCM_16", format="FLAC")
    return buffer.getvalue()


def _playable(clip: Clip) -> Clip:
    return clip.downmixed() if len(clip.samples) > 2 else clip
