"""Which format a take is written in."""

from dataclasses import replace

from ..audio.loudness import TARGET_LUFS
from ..audio.origin import Origin
from ..errors import ScoreError
from ..settings import AUTO, DELIVERY_RATE, ENCODINGS, Delivery

_FLAC_CHANNELS, _FLAC_RATE = 8, 655_350


def fit_delivery(asked: Delivery, origin: Origin | None, channels: int, loops: bool) -> Delivery:
    """With nothing left to auto. A format that cannot hold such audio is refused."""
    asked.check_labels()
    fitted = asked
    if (asked.limit or asked.momentary) and (asked.lufs, asked.peak) == (None, None):
        fitted = replace(fitted, lufs=TARGET_LUFS)
    if asked.encoding == AUTO:
        fitted = replace(fitted, encoding=origin.encoding if origin else ENCODINGS[0])
        if loops:
            fitted = replace(fitted, encoding=f"wav{fitted.depth}")
    if asked.sample_rate == AUTO:
        fitted = replace(fitted, sample_rate=None if origin else DELIVERY_RATE)
    if fitted.container == "flac":
        if loops or (origin and origin.loop_spans):
            raise ScoreError("FLAC has no place for loop points. Export a loop as WAV.")
        if channels > _FLAC_CHANNELS:
            raise ScoreError(
                f"FLAC holds at most {_FLAC_CHANNELS} channels, not {channels}. Use WAV."
            )
        if origin and fitted.sample_rate is None and origin.sample_rate > _FLAC_RATE:
            raise ScoreError(f"FLAC holds at most {_FLAC_RATE} Hz. Use WAV, or a lower rate.")
    return fitted
