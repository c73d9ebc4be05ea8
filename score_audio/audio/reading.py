"""Read any audio that FFmpeg can decode: whole, or refused with the reason."""

import hashlib
import re
from collections import deque
from fractions import Fraction
from pathlib import Path
from typing import IO, Any

import av
import numpy as np
import torch

from ..errors import ScoreError
from ..settings import MAX_SECONDS
from . import chunks
from .clip import Clip, check_size
from .decoder import frames_of, is_ogg_vorbis, opened
from .origin import SPEAKERS, Chunk, Origin

_SUFFIX = re.compile(
    r"\.(wave?|bwf|rf64|w64|aif[fc]?|amb|caf|au|snd|flac|wv|ape|tta|og[gav]|opus|mp[234]|m4[abv]|aac|e?ac3"
    r"|wma|amr|mk[av]|webm|mov|avi|mxf|m?2?ts|mpe?g|wmv|3gp)",
    re.IGNORECASE,
)
_DEPTHS = {"u8": "8", "s16": "16", "s32": "32", "flt": "32f", "dbl": "64f"}
_OWN_CONTAINERS = {
    "flac": ("16", "24"),
    "aiff": ("24", *_DEPTHS.values()),
}  # all others go into a WAV
# These describe the old samples, or only fill space. The bytes are FLAC's padding and seek table.
_STALE_CHUNKS = {b"ds64", b"fact", b"JUNK", b"junk", b"FLLR", b"PAD ", b"PEAK", b"levl", b"MD5 "}
_STALE_CHUNKS |= {b"ovwf", b"DGDA", b"COMM", b"FVER", chunks.STREAM_INFO, b"\1", b"\3"}
_MOST_METADATA_BYTES = 2**25
# PyAV escapes the bytes of a tag that are not UTF-8. Older programs wrote those in Windows-1252.
_WESTERN = {0xDC00 + byte: bytes([byte]).decode("cp1252", "replace") for byte in range(128, 256)}
_VORBIS_BLOCK = 8192  # the longest; a file with more to spare is several joined


def read_audio(path: Path) -> Clip:
    samples = bytearray()  # which grows in place, so that a long file is never held twice
    with opened(path) as (file, stream):
        checksum, to_float = hashlib.sha256(), av.AudioResampler("flt")
        for frame in frames_of(path, stream, checksum):
            channels = frame.layout.nb_channels
            for packed in to_float.resample(frame):
                samples += memoryview(packed.planes[0])[: 4 * channels * packed.samples]
        origin = _origin(path, file, stream, frame, checksum.hexdigest()[:16])
        interleaved = torch.from_numpy(np.frombuffer(samples, np.float32)).view(-1, channels)
        if is_ogg_vorbis(stream) and len(interleaved) - (stream.duration or 0) < _VORBIS_BLOCK:
            interleaved = interleaved[: stream.duration or None]
    check_size(path, channels, len(interleaved), origin.sample_rate)
    return Clip(interleaved.T, origin.sample_rate, origin=origin)


def read_origin(path: Path) -> Origin:
    """A quick check too: it decodes past the start only to confirm that a file is too long."""
    with opened(path) as (file, stream):
        frames = frames_of(path, stream, hashlib.sha256())
        origin = _origin(path, file, stream, next(frames), None)
        if (stream.container.duration or 0) > MAX_SECONDS * av.time_base:
            deque(frames, maxlen=0)
        return origin


def _timecode(container: Any, sample_rate: int) -> dict[str, str]:
    """A video's start on the timeline, in samples as a Broadcast WAV has it."""
    texts = (part.metadata.get("timecode", "") for part in (container, *container.streams))
    found = re.fullmatch(r"(\d\d):(\d\d):(\d\d)([:;])(\d+)", next(filter(None, texts), ""))
    guessed = next((stream.guessed_rate for stream in container.streams.video), None)
    if not found or not guessed:
        return {}
    rate = Fraction(guessed.numerator, guessed.denominator)  # PyAV 19's own kind cannot be rounded
    minutes = 60 * int(found[1]) + int(found[2])
    frames = (60 * minutes + int(found[3])) * round(rate) + int(found[5])
    if found[4] == ";":  # drop frame
        frames -= round(rate) // 15 * (minutes - minutes // 10)
    return {"time_reference": str(round(frames / rate * sample_rate))}


def _origin(
    path: Path, file: IO[bytes], stream: Any, frame: av.AudioFrame, checksum: str | None
) -> Origin:
    codec, kind = stream.codec_context.codec, chunks.kind_of(file)
    found = [place for place in chunks.places(file) if place.name not in chunks.AUDIO]
    depth = _DEPTHS.get(frame.format.packed.name, "32f")
    if depth == "32" and "32" not in codec.name:
        depth = "24"  # FFmpeg hands 24 bits over as 32
    container = kind if kind and depth in _OWN_CONTAINERS.get(kind, ()) else "wav"
    kept: tuple[Chunk, ...] = ()
    if container == kind or kind == "w64":
        wanted = [place for place in found if place.name not in _STALE_CHUNKS]
        if sum(place.size for place in wanted) > _MOST_METADATA_BYTES:
            raise ScoreError(f"{path} holds over 32 MB of metadata. Save it again without that.")
        kept = tuple((place.name, place.read(file)) for place in wanted)
    if not re.fullmatch(r"pcm_(u8|[sf]\d\dle)", codec.name):
        kept = tuple(chunk for chunk in kept if chunk[0] != b"fmt ")  # it is written as PCM
    names = [channel.name for channel in frame.layout.channels]
    is_known = set(names) <= set(SPEAKERS) and names == sorted(set(names), key=SPEAKERS.index)
    tags = (
        _timecode(stream.container, frame.sample_rate) | stream.metadata | stream.container.metadata
    )
    return Origin(
        container + depth,
        frame.sample_rate,
        path.stem,
        sum(1 << SPEAKERS.index(name) for name in names) if is_known else 0,
        kept,
        {key.translate(_WESTERN).lower(): text.translate(_WESTERN) for key, text in tags.items()},
        None if codec.lossless else checksum,
    )


def files_in(folder: Path) -> list[Path]:
    """Every file below `folder` in a fixed order, without hidden ones such as macOS's `._`."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.is_file() and not any(part[0] == "." for part in path.relative_to(folder).parts)
    )


def is_audio(path: Path) -> bool:
    """By its name. A video counts, for its sound."""
    return bool(_SUFFIX.fullmatch(path.suffix))
