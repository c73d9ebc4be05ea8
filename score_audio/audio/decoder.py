"""FFmpeg's decoder, through PyAV, kept from skipping damage and from trusting a header."""

import io
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import av
import numpy as np

from ..errors import ScoreError
from . import chunks
from .clip import check_size

# A playlist under an audio file's name would have FFmpeg open other files and addresses.
_THIS_FILE_ALONE = {"protocol_whitelist": "none"}
# Before 19, PyAV refuses a tag that is not UTF-8 unless it is told this. Since, it refuses this.
_ANY_TAGS: dict[str, Any] = {}
if int(av.__version__.split(".")[0]) < 19:
    _ANY_TAGS = {"metadata_errors": "surrogateescape"}
MAX_CHANNELS = 64  # that FFmpeg converts
_LOST_SECONDS, _LOST_SECONDS_IN_VIDEO = 0.02, 0.25
_OGG_PAGE = struct.Struct("<14xII")  # a header, up to its stream's serial and its page number


@contextmanager
def opened(path: Path) -> Iterator[tuple[IO[bytes], Any]]:
    try:
        with path.open("rb") as file:
            if not file.peek(1):
                raise ScoreError(f"{path} is empty. Copy it again from where it came from.")
            mended = _Mended(file, chunks.true_sizes(file))
            with av.open(mended, "r", options=_THIS_FILE_ALONE, **_ANY_TAGS) as container:
                if not container.streams.audio:
                    raise ScoreError(f"{path} has no sound track. Choose a file with sound in it.")
                stream: Any = container.streams.best("audio") or container.streams.audio[0]
                if stream.codec_context is None:
                    raise ScoreError(f"FFmpeg has no decoder for the sound of {path}. Convert it.")
                if stream.codec_context.codec.lossless:  # lossy files often have wrong checksums
                    stream.codec_context.options["err_detect"] = "crccheck+explode"
                yield file, stream
    except (av.FFmpegError, ValueError) as error:
        raise ScoreError(
            f"{path} cannot be read as audio: it is damaged, or another kind of file "
            f"({getattr(error, 'strerror', error)})."
        ) from None
    except OSError as error:
        raise ScoreError(f"{path} cannot be read: {error.strerror}.") from None


def frames_of(path: Path, stream: Any, checksum: Any) -> Iterator[av.AudioFrame]:
    """In one format and within the limits. `checksum` is fed the encoded audio."""
    count, first = 0, None
    for frame in _without_gaps(path, stream, checksum):
        rate, channels = form = frame.sample_rate, frame.layout.nb_channels
        if form != (first := first or form):
            raise ScoreError(
                f"{path} changes its sample rate or channels at {count / first[0]:.1f} s. "
                "Convert it to one format, or split it."
            )
        if channels > MAX_CHANNELS:
            raise ScoreError(f"{path} has over {MAX_CHANNELS} channels. Split it.")
        check_size(path, channels, count, rate)
        count += frame.samples
        yield frame


def _without_gaps(path: Path, stream: Any, checksum: Any) -> Iterator[av.AudioFrame]:
    """A stream's first and last packets are often scraps. Any other loss would leave a gap."""
    seconds, spoiled, start = 0.0, 0, None
    damaged = "{} is damaged at {:.1f} s. Use another copy, or repair it in an audio editor."
    # FFmpeg skips much damage without an error, and then only the times tell.
    kind = stream.container.format.name.split(",")[0]
    most_lost = _LOST_SECONDS if kind in ("flac", "ogg") else _LOST_SECONDS_IN_VIDEO
    hole = None  # Newer FFmpegs let an Ogg's times run on for a page after one that was lost.
    for packet, skips_a_page in _packets(path, stream):
        hole = seconds if skips_a_page else hole
        checksum.update(packet)
        try:
            frames = packet.decode()
        except av.FFmpegError:  # MP3s that were joined have tags between them
            frames, spoiled = [], spoiled + (not bytes(packet).startswith((b"ID3", b"TAG")))
        for frame in frames:
            lead = start if frame.time is None else frame.time - seconds
            jumps = lead is not None and start is not None and lead - start > most_lost
            if kind == "ogg" and hole is None:  # one that starts late has a jump, but no loss
                jumps = False
            if jumps or spoiled > (0 if seconds else 1):
                raise ScoreError(damaged.format(path, hole or seconds))
            seconds, spoiled, start = seconds + frame.samples / frame.sample_rate, 0, lead
            yield frame
    if not seconds:
        raise ScoreError(f"{path} holds no samples. Copy it again from where it came from.")
    states_its_length = kind in ("mov", "matroska") or hole is not None
    is_short = states_its_length and seconds + (start or 0) < _stated_seconds(stream) - most_lost
    if spoiled > 1 or is_short:
        raise ScoreError(damaged.format(path, hole or seconds))


def _packets(path: Path, stream: Any) -> Iterator[tuple[av.Packet, bool]]:
    """Each packet, and whether its Ogg page is more than one after the last packet's.

    They come without Vorbis's trimming or an MP3's APE tag, and RIFX in FFmpeg's byte order.
    """
    with path.open("rb") as file:
        kind, end = file.read(4), _end_of_audio(file)
        pcm = kind == b"RIFX" and re.fullmatch(r"pcm_.(\d+)le", stream.codec_context.name)
        pages: dict[int, int] = {}  # the latest number, by serial
        for packet in stream.container.demux(stream):
            if (packet.pos or 0) >= end:
                continue
            skips_a_page = False
            if kind == b"OggS" and packet.pos:
                file.seek(packet.pos)
                serial, page = _OGG_PAGE.unpack(file.read(_OGG_PAGE.size))
                skips_a_page, pages[serial] = page > pages.get(serial, page) + 1, page
            if packet.size and (pcm or is_ogg_vorbis(stream)):
                width = int(pcm[1]) // 8 if pcm else 1
                content = np.frombuffer(packet, np.uint8)[: packet.size // width * width]
                plain = av.Packet(content.reshape(-1, width)[:, ::-1].tobytes())
                plain.stream, plain.time_base, plain.pts = stream, stream.time_base, packet.pts
                packet = plain
            yield packet, skips_a_page


def is_ogg_vorbis(stream: Any) -> bool:
    """FFmpeg trims the end of a short one wrongly, so that is done here."""
    return (stream.container.format.name, stream.codec_context.name) == ("ogg", "vorbis")


def _stated_seconds(stream: Any) -> float:
    if clock := re.fullmatch(r"(\d+):(\d+):(\d+\.\d+)", stream.metadata.get("DURATION", "")):
        return 3600 * int(clock[1]) + 60 * int(clock[2]) + float(clock[3])
    return float((stream.duration or 0) * stream.time_base)


def _end_of_audio(file: IO[bytes]) -> int:
    """An APE tag ends in a footer with its size, which an ID3v1 tag may follow."""
    length = file.seek(0, io.SEEK_END)
    start = file.seek(max(0, length - 160))
    if footer := re.search(rb"(?s:.*)APETAGEX....(....)", file.read(), re.DOTALL):
        return start + footer.end() + 16 - int.from_bytes(footer[1], "little")
    return length


class _Mended:
    """A file with some of its bytes read as others."""

    def __init__(self, file: IO[bytes], changes: dict[int, bytes]) -> None:
        self.file, self.changes = file, changes
        self.name, self.seek, self.tell = file.name, file.seek, file.tell
        file.seek(0)

    def read(self, size: int) -> bytes:
        start, content = self.file.tell(), bytearray(self.file.read(size))
        for at, new in self.changes.items():
            for place in range(max(at, start), min(at + len(new), start + len(content))):
                content[place - start] = new[place - at]
        return bytes(content)
