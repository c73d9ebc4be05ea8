"""Read any audio that FFmpeg can decode: whole, or refused with the reason."""

import hashlib
import re
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import av
import numpy as np
import torch

from . import chunks
from .audio import Clip, check_size
from .errors import ScoreError
from .origin import SPEAKERS, Chunk, Origin
from .settings import MAX_SECONDS

_SUFFIX = re.compile(
    r"\.(wave?|bwf|rf64|w64|aif[fc]?|amb|caf|au|snd|flac|wv|ape|tta|og[gav]|opus|mp[234]|m4[abv]|aac|e?ac3"
    r"|wma|amr|mk[av]|webm|mov|avi|mxf|m?2?ts|mpe?g|wmv|3gp)",
    re.IGNORECASE,
)
# A playlist under an audio file's name would have FFmpeg open other files and addresses.
_THIS_FILE_ALONE = {"protocol_whitelist": "none"}
_DEPTHS = {"u8": "8", "s16": "16", "s32": "32", "flt": "32f", "dbl": "64f"}
_OWN_CONTAINERS = {
    "flac": ("16", "24"),
    "aiff": ("24", *_DEPTHS.values()),
}  # all others go into a WAV
# These describe the old samples, or only fill space. The bytes are FLAC's padding and seek table.
_STALE_CHUNKS = {b"ds64", b"fact", b"JUNK", b"junk", b"FLLR", b"PAD ", b"PEAK", b"levl", b"MD5 "}
_STALE_CHUNKS |= {b"ovwf", b"DGDA", b"COMM", b"FVER", chunks.STREAM_INFO, b"\1", b"\3"}
_MOST_METADATA_BYTES = 2**25
_MOST_CHANNELS = 64  # that FFmpeg converts
_VORBIS_BLOCK = 8192  # the longest; a file with more to spare is several joined
_LOST_SECONDS, _LOST_SECONDS_IN_VIDEO = 0.02, 0.25


def read_audio(path: Path) -> Clip:
    samples = bytearray()  # which grows in place, so that a long file is never held twice
    with _opened(path) as (file, stream):
        checksum, to_float = hashlib.sha256(), av.AudioResampler("flt")
        for frame in _checked(path, _frames(path, stream, checksum)):
            channels = frame.layout.nb_channels
            for packed in to_float.resample(frame):
                samples += memoryview(packed.planes[0])[: 4 * channels * packed.samples]
        origin = _origin(path, file, stream, frame, checksum.hexdigest()[:16])
        interleaved = torch.from_numpy(np.frombuffer(samples, np.float32)).view(-1, channels)
        if _is_ogg_vorbis(stream) and len(interleaved) - (stream.duration or 0) < _VORBIS_BLOCK:
            interleaved = interleaved[: stream.duration or None]
    check_size(path, channels, len(interleaved), origin.sample_rate)
    return Clip(interleaved.T, origin.sample_rate, origin=origin)


def read_origin(path: Path) -> Origin:
    """A quick check too: it decodes past the start only to confirm that a file is too long."""
    with _opened(path) as (file, stream):
        frames = _checked(path, _frames(path, stream, hashlib.sha256()))
        origin = _origin(path, file, stream, next(frames), None)
        if (stream.container.duration or 0) > MAX_SECONDS * av.time_base:
            deque(frames, maxlen=0)
        return origin


def _checked(path: Path, frames: Iterator[av.AudioFrame]) -> Iterator[av.AudioFrame]:
    count, first = 0, None
    for frame in frames:
        rate, channels = form = frame.sample_rate, frame.layout.nb_channels
        if form != (first := first or form):
            raise ScoreError(
                f"{path} changes its sample rate or channels at {count / first[0]:.1f} s. "
                "Convert it to one format, or split it."
            )
        if channels > _MOST_CHANNELS:
            raise ScoreError(f"{path} has over {_MOST_CHANNELS} channels. Split it.")
        check_size(path, channels, count, rate)
        count += frame.samples
        yield frame


def _is_ogg_vorbis(stream: Any) -> bool:
    """FFmpeg trims the end of a short one wrongly, so that is done here."""
    return (stream.container.format.name, stream.codec_context.name) == ("ogg", "vorbis")


@contextmanager
def _opened(path: Path) -> Iterator[tuple[IO[bytes], Any]]:
    try:
        with path.open("rb") as file:
            if not file.peek(1):
                raise ScoreError(f"{path} is empty. Copy it again from where it came from.")
            mended = _Mended(file, chunks.true_sizes(file))
            with av.open(
                mended, "r", options=_THIS_FILE_ALONE, metadata_errors="replace"
            ) as container:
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


def _frames(path: Path, stream: Any, checksum: Any) -> Iterator[av.AudioFrame]:
    """A stream's first and last packets are often scraps. Any other loss would leave a gap."""
    seconds, spoiled, start = 0.0, 0, None
    damaged = "{} is damaged at {:.1f} s. Use another copy, or repair it in an audio editor."
    # FFmpeg skips much damage without an error, and then only the times tell.
    kind = stream.container.format.name.split(",")[0]
    most_lost = _LOST_SECONDS if kind in ("flac", "ogg") else _LOST_SECONDS_IN_VIDEO
    for packet in _packets(path, stream):
        checksum.update(packet)
        try:
            frames = packet.decode()
        except av.FFmpegError:  # MP3s that were joined have tags between them
            frames, spoiled = [], spoiled + (not bytes(packet).startswith((b"ID3", b"TAG")))
        for frame in frames:
            lead = start if frame.time is None else frame.time - seconds
            jumps = lead is not None and start is not None and lead - start > most_lost
            if jumps or spoiled > (0 if seconds else 1):
                raise ScoreError(damaged.format(path, seconds))
            seconds, spoiled, start = seconds + frame.samples / frame.sample_rate, 0, lead
            yield frame
    if not seconds:
        raise ScoreError(f"{path} holds no samples. Copy it again from where it came from.")
    is_short = (
        kind in ("mov", "matroska") and seconds + (start or 0) < _stated_seconds(stream) - most_lost
    )
    if spoiled > 1 or is_short:
        raise ScoreError(damaged.format(path, seconds))


def _stated_seconds(stream: Any) -> float:
    if clock := re.fullmatch(r"(\d+):(\d+):(\d+\.\d+)", stream.metadata.get("DURATION", "")):
        return 3600 * int(clock[1]) + 60 * int(clock[2]) + float(clock[3])
    return float((stream.duration or 0) * stream.time_base)


def _packets(path: Path, stream: Any) -> Iterator[av.Packet]:
    """Without Vorbis's trimming, and with the bytes of RIFX in the order that FFmpeg assumes."""
    with path.open("rb") as file:
        pcm = file.read(4) == b"RIFX" and re.fullmatch(r"pcm_.(\d+)le", stream.codec_context.name)
    for packet in stream.container.demux(stream):
        if packet.size and (pcm or _is_ogg_vorbis(stream)):
            width = int(pcm[1]) // 8 if pcm else 1
            content = np.frombuffer(packet, np.uint8)[: packet.size // width * width]
            plain = av.Packet(content.reshape(-1, width)[:, ::-1].tobytes())
            plain.stream, plain.time_base, plain.pts = stream, stream.time_base, packet.pts
            packet = plain
        yield packet


def _timecode(container: Any, sample_rate: int) -> dict[str, str]:
    """A video's start on the timeline, in samples as a Broadcast WAV has it."""
    texts = (part.metadata.get("timecode", "") for part in (container, *container.streams))
    found = re.fullmatch(r"(\d\d):(\d\d):(\d\d)([:;])(\d+)", next(filter(None, texts), ""))
    if not found or not (rate := next((s.guessed_rate for s in container.streams.video), None)):
        return {}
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
        {key.lower(): text for key, text in tags.items()},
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
