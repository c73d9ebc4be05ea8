"""Broadcast WAV and FLAC bytes that carry a take record, and the record read back."""

import io
import json
import struct
import unicodedata
from datetime import datetime
from pathlib import Path
from typing import Any, BinaryIO
from xml.etree import ElementTree

import soundfile

from ..audio import Clip, open_audio
from ..errors import ScoreError
from .mastering import to_16_bits

_SUBTYPES = {"16": "PCM_16", "24": "PCM_24", "32f": "FLOAT"}
_MAX_RECORD_BYTES = 2**20
_FLAC_CHANNELS = 8


def container(encoding: str) -> str:
    return "flac" if encoding.startswith("flac") else "wav"


def encode(clip: Clip, encoding: str, record: dict[str, Any]) -> bytes:
    kind = container(encoding)
    subtype = _SUBTYPES[encoding.removeprefix(kind)]
    channels = len(clip.samples)
    if kind == "flac" and channels > _FLAC_CHANNELS:
        raise ScoreError(f"FLAC holds at most {_FLAC_CHANNELS} channels, not {channels}. Use WAV.")
    buffer = io.BytesIO()
    with soundfile.SoundFile(buffer, "w", clip.sample_rate, channels, subtype, format=kind) as file:
        file.title = record["prompt"]
        if kind == "flac":
            file.comment = json.dumps(record)
        file.write(to_16_bits(clip) if subtype == "PCM_16" else clip.samples.T.numpy())
    if kind == "flac":
        return buffer.getvalue()
    chunks = {b"bext": _bext(record), b"iXML": _ixml(record)}
    return _with_chunks(buffer.getvalue(), chunks | ({b"smpl": _smpl(clip)} if clip.loops else {}))


def _summary(record: dict[str, Any]) -> str:
    scores = ", ".join(f"{name.upper()} {score:.3f}" for name, score in record["scores"].items())
    return f"{record['prompt']} [{scores}]"


def _bext(record: dict[str, Any]) -> bytes:
    """EBU Tech 3285, version 1. Its text is ASCII; iXML has the prompt as typed."""
    plain = unicodedata.normalize("NFKD", _summary(record)).encode("ascii", "ignore")
    now = datetime.now()
    stamps = now.strftime("%Y-%m-%d").encode(), now.strftime("%H:%M:%S").encode()
    # Description, originator, its reference, date, time, timeline position, version, UMID, reserve.
    return struct.pack("<256s32s32x10s8s8xH64x190x", plain, b"score-audio", *stamps, 1)


def _smpl(clip: Clip) -> bytes:
    """One endless forward loop over the whole clip. Its end is the last sample that is played."""
    nanoseconds, middle_c, last = round(1e9 / clip.sample_rate), 60, clip.samples.shape[-1] - 1
    # Maker, product, sample period, root note, tuning, SMPTE format and offset, loops, extra bytes;
    # then the loop's id, type, start, end, fraction and play count.
    return struct.pack("<15I", 0, 0, nanoseconds, middle_c, 0, 0, 0, 1, 0, 0, 0, 0, last, 0, 0)


def _ixml(record: dict[str, Any]) -> bytes:
    root = ElementTree.Element("BWFXML")
    fields = {"IXML_VERSION": "2.10", "NOTE": _summary(record), "SCORE_TAKE": json.dumps(record)}
    for tag, text in fields.items():
        ElementTree.SubElement(root, tag).text = text
    document: bytes = ElementTree.tostring(root, "UTF-8", xml_declaration=True)
    return document + b" " * (len(document) % 2)  # some readers trip over a pad byte


def _with_chunks(wav: bytes, chunks: dict[bytes, bytes]) -> bytes:
    """Insert even-sized chunks after `fmt `, which libsndfile writes first."""
    after_format = 20 + struct.unpack_from("<I", wav, 16)[0]
    added = b"".join(name + struct.pack("<I", len(data)) + data for name, data in chunks.items())
    size = struct.pack("<I", len(wav) - 8 + len(added))
    return b"".join([b"RIFF", size, wav[8:after_format], added, wav[after_format:]])


def read_record(path: Path) -> Any:
    """Whatever JSON the file carries in the record's place, or None."""
    with open_audio(path) as audio:
        kind, comment = audio.format, audio.comment
    try:
        if kind == "FLAC":
            return json.loads(comment)
        with path.open("rb") as file:
            return json.loads(ElementTree.fromstring(_find_ixml(file)).findtext("SCORE_TAKE", ""))
    except (ValueError, LookupError, ElementTree.ParseError, RecursionError):
        return None


def _find_ixml(file: BinaryIO) -> bytes:
    file.seek(12)
    while len(header := file.read(8)) == 8:
        name, size = struct.unpack("<4sI", header)
        if name == b"iXML":
            return file.read(min(size, _MAX_RECORD_BYTES)).rstrip(b"\0")
        file.seek(size + size % 2, io.SEEK_CUR)
    return b""
