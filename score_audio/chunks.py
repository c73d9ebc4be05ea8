"""The parts of WAV, Wave64, AIFF and FLAC files. Libraries drop the ones that they do not know."""

import io
import struct
from collections.abc import Iterator
from typing import IO, NamedTuple

from .origin import Chunk

_RIFF = (b"RIFF", b"RF64", b"BW64")
_KINDS = {b"riff": "w64", b"FORM": "aiff", b"fLaC": "flac"} | dict.fromkeys(_RIFF, "wav")
_UNKNOWN_SIZES = (0, 0xFFFFFFFF)
_LAST_BLOCK = 0x80
MOST_CHUNKS = 1000
AUDIO = (b"data", b"SSND", b"frames")
STREAM_INFO, VORBIS_COMMENT = b"\0", b"\4"


class Place(NamedTuple):
    name: bytes
    start: int  # of its content
    size: int

    def read(self, file: IO[bytes]) -> bytes:
        file.seek(self.start)
        return file.read(self.size)


def kind_of(file: IO[bytes]) -> str | None:
    file.seek(0)
    return _KINDS.get(file.read(4))


def places(file: IO[bytes]) -> list[Place]:
    """The chunks that the file holds, up to the first that makes no sense."""
    kind, length = kind_of(file), file.seek(0, io.SEEK_END)
    found = _flac_blocks(file, length) if kind == "flac" else _chunks(file, kind, length)
    return [place for place, _ in zip(found, range(MOST_CHUNKS if kind else 0), strict=False)]


def _chunks(file: IO[bytes], kind: str | None, length: int) -> Iterator[Place]:
    # Wave64 has GUIDs that start with the usual names, and counts its headers in its sizes.
    form = struct.Struct({"w64": "<4s12xQ", "aiff": ">4sI"}.get(kind or "", "<4sI"))
    at, alignment, counted = (40, 8, form.size) if kind == "w64" else (12, 2, 0)
    long_size = 0
    while file.seek(at) + form.size <= length:
        name, size = form.unpack(file.read(form.size))
        start, size = at + form.size, size - counted
        if name == b"ds64":
            long_size = int.from_bytes(file.read(16)[8:], "little")
        if name in AUDIO:
            size = min((long_size or length) if size in _UNKNOWN_SIZES else size, length - start)
        if not 0 <= size <= length - start or not all(32 <= letter < 127 for letter in name):
            return
        yield Place(name, start, size)
        file.seek(at := start + size)
        if kind == "w64" or not file.read(1).isalpha():  # some writers leave the padding out
            at += -size % alignment


def _flac_blocks(file: IO[bytes], length: int) -> Iterator[Place]:
    at, flags = 4, 0
    while not flags & _LAST_BLOCK and file.seek(at) + 4 <= length:
        flags, size = file.read(1)[0], int.from_bytes(file.read(3), "big")
        yield Place(bytes([flags & ~_LAST_BLOCK]), at + 4, size)
        at += 4 + size
    yield Place(b"frames", at, max(0, length - at))


def assemble(target: IO[bytes], plain: IO[bytes], chunks: list[Chunk]) -> None:
    """Write a file of `plain`'s kind that holds these chunks and then `plain`'s audio."""
    kind = kind_of(plain)
    audio = next(place for place in places(plain) if place.name in AUDIO)
    if kind == "flac":
        target.write(b"fLaC")
        for number, (name, content) in enumerate(chunks, 1):
            flags = name[0] | _LAST_BLOCK * (number == len(chunks))
            target.write(bytes([flags]) + len(content).to_bytes(3, "big") + content)
    else:
        form = struct.Struct(">4sI" if kind == "aiff" else "<4sI")
        body = b"".join(form.pack(n, len(c)) + c + bytes(len(c) % 2) for n, c in chunks)
        body += form.pack(audio.name, audio.size)
        opening = Place(b"", 0, 12).read(plain)
        whole = 4 + len(body) + audio.size + audio.size % 2
        target.write(form.pack(opening[:4], whole) + opening[8:] + body)
    for done in range(0, audio.size, 2**20):
        target.write(Place(b"", audio.start + done, min(2**20, audio.size - done)).read(plain))
    target.write(bytes(0 if kind == "flac" else audio.size % 2))


def read_comments(block: bytes) -> list[bytes]:
    """The KEY=value entries of a FLAC's Vorbis comment, as far as they are whole."""
    file = io.BytesIO(block)

    def number() -> int:
        return int.from_bytes(file.read(4), "little")

    file.seek(number(), io.SEEK_CUR)  # past the encoder's name
    entries = (file.read(number()) for _ in range(min(number(), len(block) // 4)))
    return [entry for entry in entries if b"=" in entry]


def comment_block(entries: list[bytes]) -> bytes:
    sized = [struct.pack("<I", len(text)) + text for text in (b"score-audio", *entries)]
    return b"".join([sized[0], struct.pack("<I", len(entries)), *sized[1:]])
