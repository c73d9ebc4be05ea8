"""Write audio as WAV, AIFF or FLAC, with its metadata."""

import struct
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import soundfile

from ..audio import chunks
from ..audio.clip import Spliced
from ..audio.origin import Chunk, speakers_of
from ..settings import Delivery
from . import metadata
from .mastering import dithered

_SUBTYPES = {"wav8": "PCM_U8", "aiff8": "PCM_S8", "32f": "FLOAT", "64f": "DOUBLE"}
_DITHERED_BITS = 16  # and fewer
_MASK = slice(20, 24)  # within an extensible `fmt `


def write_audio(
    target: IO[bytes],
    audio: Spliced,
    delivery: Delivery,
    record: metadata.Record,
    scratch: Path,
    tags: metadata.Tags | None = None,
) -> None:
    """libsndfile encodes the samples into a file in `scratch`; the chunks are put before them."""
    clip, origin = audio.clip, audio.clip.origin
    channels, container = len(clip.samples), delivery.container
    usual = channels <= 2 and clip.speakers == speakers_of(channels, None)
    mask = origin.mask if origin and origin.mask.bit_count() == channels and not usual else 0
    with tempfile.TemporaryFile(buffering=0, dir=scratch) as plain, _as_os_error():
        subtype = _SUBTYPES.get(delivery.encoding) or _SUBTYPES.get(
            delivery.depth, f"PCM_{delivery.depth}"
        )
        kind = "WAVEX" if mask and container == "wav" else container
        settings = {"samplerate": clip.sample_rate, "channels": channels, "format": kind}
        with soundfile.SoundFile(
            plain.fileno(), "w", subtype=subtype, closefd=False, **settings
        ) as file:
            blocks = audio.blocks()
            if delivery.bits <= _DITHERED_BITS:
                blocks = dithered(blocks, delivery.bits)
            for block in blocks:
                file.write(block.T.numpy())
        heading = [
            (place.name, place.read(plain))
            for place in chunks.places(plain)
            if place.name in (b"fmt ", b"fact", b"FVER", b"COMM", chunks.STREAM_INFO)
        ]
        described = _metadata(audio, delivery, record)
        if container == "wav":
            heading[0] = b"fmt ", _wav_format(heading[0][1], audio, mask)
        elif container == "flac" and mask:
            described = [_with_mask(chunk, mask) for chunk in described]
        if container == "flac" and tags:
            described = metadata.tagged(described, tags)
        chunks.assemble(target, plain, heading + described)


@contextmanager
def _as_os_error() -> Iterator[None]:
    """soundfile asserts that all was written, which fails on a full disk."""
    try:
        yield
    except (soundfile.LibsndfileError, AssertionError) as error:
        raise OSError(0, getattr(error, "error_string", "the disk is full").rstrip(".")) from None


def _metadata(audio: Spliced, delivery: Delivery, record: metadata.Record) -> list[Chunk]:
    clip, origin, rate = audio.clip, audio.clip.origin, audio.clip.sample_rate
    if origin is None or origin.stem is None:
        kept = metadata.of_a_take(delivery.container, record, clip.loops)
    else:
        kept = metadata.of_a_recording(origin, delivery.container, record, clip.loops)
        if not clip.keeps_level or delivery.encoding != origin.encoding:
            relevelled = not clip.keeps_level
            kept = metadata.converted(kept, origin.sample_rate, rate, delivery.bits, relevelled)
    return metadata.looped(kept, audio.frames, rate) if clip.loops else kept


def _wav_format(plain: bytes, audio: Spliced, mask: int) -> bytes:
    """The source's own kind, which may be B-format or name no speakers, with the new sizes."""
    own = dict(audio.clip.origin.chunks).get(b"fmt ", b"") if audio.clip.origin else b""
    if len(own) >= 40 and own[:2] == b"\xfe\xff" and own[2:4] == plain[2:4]:
        coding = plain[24:26] if len(plain) >= 40 else plain[:2]
        return own[:4] + plain[4:16] + own[16:18] + plain[14:16] + own[_MASK] + coding + own[26:]
    return plain[: _MASK.start] + struct.pack("<I", mask) + plain[_MASK.stop :] if mask else plain


def _with_mask(chunk: Chunk, mask: int) -> Chunk:
    """FLAC takes its speakers from the channel count unless this tag names them."""
    name, content = chunk
    key = b"WAVEFORMATEXTENSIBLE_CHANNEL_MASK="
    if name != chunks.VORBIS_COMMENT or key in content.upper():
        return chunk
    return name, chunks.comment_block([*chunks.read_comments(content), key + b"0x%x" % mask])
