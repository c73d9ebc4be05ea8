"""The parts of WAV, Wave64, AIFF, CAF and FLAC files. Libraries drop those they do not know."""

import io
import re
import struct
from collections.abc import Iterator
from typing import IO, NamedTuple

from .origin import Chunk

_RIFF = (b"RIFF", b"RF64", b"BW64")
_KINDS = {b"riff": "w64", b"FORM": "aiff", b"fLaC": "flac", b"caff": "caf"} | dict.fromkeys(
    _RIFF, "wav"
)
# A chunk's header, where the first one is, and what they are aligned to. Wave64 has GUIDs that
# start with the usual names.
_LAYOUTS = {
    "wav": (struct.Struct("<4sI"), 12, 2),
    "aiff": (struct.Struct(">4sI"), 12, 2),
    "caf": (struct.Struct(">4sQ"), 8, 1),
    "w64": (struct.Struct("<4s12xQ"), 40, 8),
}
_STRAY_BYTES = 4096  # after the last chunk; more than that is audio, unless it starts as a tag
_TAG = re.compile(rb"\0?(ID3|TAG|APET|[\w ]{4}(...[\0\1]|\0\0..))", re.DOTALL)
_UNKNOWN_SIZES = (0, 2**32 - 1, 2**64 - 1)
_LAST_BLOCK = 0x80
MOST_CHUNKS = 1000
AUDIO = (b"data", b"SSND", b"frames")
STREAM_INFO, VORBIS_COMMENT, CUE_SHEET = b"\0", b"\4", b"\5"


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
    (form, at, alignment), counted = _LAYOUTS[kind or "wav"], _counted(kind)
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
        if alignment != 2 or not file.read(1).isalpha():  # some writers leave the padding out
            at += -size % alignment


def _counted(kind: str | None) -> int:
    """Wave64 counts a chunk's header in its size."""
    return _LAYOUTS["w64"][0].size if kind == "w64" else 0


def true_sizes(file: IO[bytes]) -> dict[int, bytes]:
    """What to read, and where, in a header that a recorder never finished."""
    kind, found, length = kind_of(file), places(file), file.seek(0, io.SEEK_END)
    if kind not in _LAYOUTS or not found or found[-1].name not in AUDIO:
        return {}
    audio, form = found[-1], _LAYOUTS[kind][0]
    stray = length - audio.start - audio.size
    if 0 < stray <= _STRAY_BYTES or _TAG.match(Place(b"", length - stray, 9).read(file)):
        return {}
    size = length - audio.start + _counted(kind)
    if found[0].name == b"ds64":
        return {found[0].start + 8: struct.pack("<Q", size)}
    width = 4 if kind in ("wav", "aiff") else 8
    if size >= 256**width:
        return {}
    sizes = {audio.start - width: form.pack(b"", size)[-width:]}
    return sizes | ({4: form.pack(b"", min(length - 8, 2**32 - 1))[4:]} if width == 4 else {})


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
        form = _LAYOUTS[kind or "wav"][0]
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
