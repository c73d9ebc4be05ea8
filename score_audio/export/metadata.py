"""The chunks of an exported file: a take's own, or the user's with the take record added."""

import html
import io
import json
import re
import struct
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

from ..audio import chunks
from ..audio.origin import Chunk, Origin
from ..audio.reading import read_origin
from .aswg import element, fields_of, with_fields
from .record import FORMAT

Record = dict[str, Any]
Tags = Mapping[str, str]  # for a FLAC alone, such as the host's workflow

_OUR_ELEMENT = re.compile(rb"<SCORE_TAKE>([^<]*)</SCORE_TAKE>")
_HOST_GRAPH = re.compile(r'"(class_type|last_node_id|lastNodeId|widgets_values)\\*"\s*:')
_SCORES = r" \[[^][]+ -?\d+\.\d{3}\]"
_DESCRIPTION_BYTES = 256  # at the start of bext
_MAX_RECORD_BYTES = 2**20
_LARGEST_FLAC_BLOCK = 2**24
_TIMECODE, _LOUDNESS = 338, slice(412, 422)  # within bext
_NOT_MEASURED = b"\xff\x7f" * 5
_CONTAINER_TAGS = {"encoder", "major_brand", "minor_version", "compatible_brands", "handler_name"}
_CONTAINER_TAGS |= {"vendor_id", "waveformatextensible_channel_mask", "itunsmpb", "duration"}
_INFO = {b"INAM": "title", b"IART": "artist", b"IPRD": "album", b"ICMT": "comment"}
_INFO |= {b"ICOP": "copyright", b"ICRD": "date", b"IGNR": "genre"}


def of_a_take(container: str, record: Record, loops: bool = False) -> list[Chunk]:
    """The prompt is its title and its description. Only the record has the scores."""
    prompt, fields = record["prompt"], fields_of(record, is_new=True, loops=loops)
    if container == "flac":
        tags = {"title": prompt, "comment": prompt, **fields, "score_take": json.dumps(record)}
        return [_comments(_entries(tags))]
    now = datetime.now()
    bext = _bext([prompt, "score-audio", now.strftime("%Y-%m-%d"), now.strftime("%H:%M:%S")], 0)
    elements = with_fields(element("NOTE", prompt), fields) + _our_element(record)
    return [bext, _ixml(elements), *_info({"title": prompt})]


def of_a_recording(
    origin: Origin, container: str, record: Record, loops: bool = False
) -> list[Chunk]:
    """Its own chunks, or in another container what its tags can carry."""
    kept = [chunk for chunk in origin.chunks if chunk[0] != b"fmt "]
    if not origin.encoding.startswith(container):
        kept = []
    kept = list(filter(None, map(_without_workflow, kept)))
    tags = {k: v for k, v in origin.tags.items() if k not in _CONTAINER_TAGS and _is_passed_on(v)}
    if record_in(origin):
        kept, tags = _without_scores(kept, tags)
    fields = fields_of(record, is_new=False, loops=loops)
    if container == "flac":
        own = dict(kept).get(chunks.VORBIS_COMMENT)
        entries = _entries(tags) if own is None else chunks.read_comments(own)
        entries = [entry for entry in entries if _is_passed_on(_value_of(entry))]
        added = _entries(fields | {"score_take": json.dumps(record)})
        names = tuple(f"{name.upper()}=".encode() for name in fields)
        entries = [entry for entry in entries if not entry.upper().startswith(names)]
        others = [chunk for chunk in kept if chunk[0] != chunks.VORBIS_COMMENT]
        return [_comments(entries + added), *others]
    if container == "wav" and not kept:
        kept = _info(tags)
        if re.fullmatch("[0-9]{1,18}", timecode := tags.get("time_reference", "")):
            texts = [
                tags.get(key, "") for key in ("comment", "encoded_by", "date", "creation_time")
            ]
            kept.insert(0, _bext(texts, int(timecode)))
    for place, (name, content) in enumerate(kept):
        head, end, tail = _OUR_ELEMENT.sub(b"", content).rpartition(b"</BWFXML>")
        if name == b"iXML" and end:
            kept[place] = name, _even(with_fields(head, fields) + _our_element(record) + end + tail)
            return kept
    return [*kept, _ixml(with_fields(b"", fields) + _our_element(record))]


def _value_of(entry: bytes) -> str:
    return entry.partition(b"=")[2].decode(errors="replace")


def _is_passed_on(tag: str) -> bool:
    """An earlier record is replaced. ComfyUI's own nodes put the whole workflow into a tag."""
    return not _parsed(tag) and not _HOST_GRAPH.search(tag)


def _without_workflow(chunk: Chunk) -> Chunk | None:
    """None if the chunk cannot be kept. A FLAC's comments are sifted one by one later."""
    name, content = chunk
    if name == chunks.VORBIS_COMMENT or not _HOST_GRAPH.search(content.decode("latin-1")):
        return chunk
    if name == b"bext":
        return name, bytes(_DESCRIPTION_BYTES) + content[_DESCRIPTION_BYTES:]
    if name != b"LIST":
        return None
    file = io.BytesIO(b"RIFF" + bytes(4) + content)  # a list is laid out as a whole file is
    parts = [(place.name, place.read(file)) for place in chunks.places(file)]
    return _list(content[:4], [part for part in parts if _without_workflow(part)])


def _without_scores(kept: list[Chunk], tags: Tags) -> tuple[list[Chunk], dict[str, str]]:
    """Files of 0.3.0 and earlier have their scores in their description."""

    def cleaned(name: bytes, content: bytes) -> bytes:
        if name == b"bext":
            text = re.sub(_SCORES.encode(), b"", content[:_DESCRIPTION_BYTES])
            return text.ljust(_DESCRIPTION_BYTES, b"\0") + content[_DESCRIPTION_BYTES:]
        if name == b"iXML":
            return re.sub(_SCORES.encode() + b"(?=</NOTE>)", b"", content)
        return content

    chunks_left = [(name, cleaned(name, content)) for name, content in kept]
    return chunks_left, {name: re.sub(_SCORES, "", text) for name, text in tags.items()}


def tagged(kept: list[Chunk], tags: Tags) -> list[Chunk]:
    """A FLAC's chunks with these tags in their own letter case, in place of any of those names."""
    names = {name.encode() for name in tags}
    added = [f"{name}={text}".encode() for name, text in tags.items()]

    def updated(content: bytes) -> bytes:
        own = chunks.read_comments(content)
        others = [entry for entry in own if entry.partition(b"=")[0].lower() not in names]
        block = chunks.comment_block(others + added)
        return block if len(block) < _LARGEST_FLAC_BLOCK else content

    return [(n, updated(c) if n == chunks.VORBIS_COMMENT else c) for n, c in kept]


def looped(kept: list[Chunk], frames: int, sample_rate: int) -> list[Chunk]:
    """With one endless forward loop over all of it, in place of any others."""
    # Maker, product, sample period, root note, tuning, and the SMPTE format and offset.
    usual = struct.pack("<7I", 0, 0, round(1e9 / sample_rate), 60, 0, 0, 0)
    sampler = (dict(kept).get(b"smpl", b"") + usual)[: len(usual)]
    # Loops and extra bytes; then the loop's id, type, first and last sample, fraction and count.
    loop = struct.pack("<8I", 1, 0, 0, 0, 0, frames - 1, 0, 0)
    return [*(chunk for chunk in kept if chunk[0] != b"smpl"), (b"smpl", sampler + loop)]


def converted(
    kept: list[Chunk], old_rate: int, rate: int, bits: int, relevelled: bool
) -> list[Chunk]:
    """With what they say of the samples brought up to date. Positions keep their times."""

    def moved(position: int) -> int:
        return -(-position * rate // old_rate)  # rounded up, as the length is

    def move(content: bytearray, form: str, places: Iterable[int], past: int = 0) -> None:
        for place in places:
            if place + (size := struct.calcsize(form)) <= len(content):
                new = moved(struct.unpack_from(form, content, place)[0] + past) - past
                struct.pack_into(form, content, place, min(new, 256**size - 1))

    def updated(name: bytes, old: bytes) -> bytes:
        content = bytearray(old)
        if name == b"bext":
            move(content, "<Q", [_TIMECODE])
            if relevelled and content[346:347] >= b"\2":
                content[_LOUDNESS] = _NOT_MEASURED
        elif name == b"cue ":
            move(content, "<I", [*range(8, len(old), 24), *range(24, len(old), 24)])
        elif name == b"smpl" and rate != old_rate:
            content[8:12] = struct.pack("<I", round(1e9 / rate))
            loops = int.from_bytes(old[28:32], "little")
            move(content, "<I", range(44, len(old), 24)[:loops])
            move(content, "<I", range(48, len(old), 24)[:loops], past=1)
        elif name == b"LIST" and old.startswith(b"adtl"):  # a region's length
            regions = re.finditer(rb"ltxt..\0\0", old, re.DOTALL)
            move(content, "<I", [region.end() + 4 for region in regions])
        elif name == b"MARK":  # AIFF's: a count, then an id, a position and a name for each
            place = 4
            while place + 4 < len(old):
                move(content, ">I", [place])
                place += 8 + old[place + 4] // 2 * 2
        elif name == chunks.CUE_SHEET and rate != old_rate:  # tracks, each with its index points
            content[136:137], place = b"\0", 396  # it is no CD's any more
            while place + 36 <= len(old):
                end = place + 36 + 12 * old[place + 35]
                move(content, ">Q", [place, *range(place + 36, end, 12)])
                place = end
        elif name == b"iXML":
            return _even(_converted_ixml(old, moved, rate, bits))
        elif name == chunks.VORBIS_COMMENT:
            position = re.compile(rb"(?i)^(time_reference=|loop_?(?:start|length|end)=)(\d{1,18})$")
            entries = chunks.read_comments(old)
            return chunks.comment_block(
                [
                    position.sub(lambda n: n[1] + b"%d" % moved(int(n[2])), entry)
                    for entry in entries
                ]
            )
        return bytes(content)

    return [(name, updated(name, content)) for name, content in kept]


def _converted_ixml(text: bytes, moved: Callable[[int], int], rate: int, bits: int) -> bytes:
    """Its other time stamp states its own rate, and so stays true."""

    def put(text: bytes, tag: bytes, number: int) -> bytes:
        return re.sub(rb"(?<=<%b>)[^<]*" % tag, b"%d" % number, text)

    def shifted(parent: re.Match[bytes]) -> bytes:
        text = parent[0]
        for stem in (b"BWF_TIME_REFERENCE", b"SYNC_POINT"):
            tags = stem + b"_HIGH", stem + b"_LOW"
            high, low = (re.search(rb"<%b>\s*(\d{1,10})" % tag, text) for tag in tags)
            position = moved((int(high[1]) << 32 if high else 0) + (int(low[1]) if low else 0))
            text = put(put(text, tags[0], position >> 32), tags[1], position % 2**32)
        return re.sub(
            rb"(?<=<SYNC_POINT_EVENT_DURATION>)\d{1,18}", lambda n: b"%d" % moved(int(n[0])), text
        )

    text = re.sub(rb"<(BEXT|SYNC_POINT)>.{0,5000}?</\1>", shifted, text, flags=re.DOTALL)
    return put(put(text, b"FILE_SAMPLE_RATE", rate), b"AUDIO_BIT_DEPTH", bits)


def _bext(texts: list[str], timecode: int) -> Chunk:
    """EBU Tech 3285, version 1, from a description, originator, date and time, all in ASCII."""
    plain = (unicodedata.normalize("NFKD", text).encode("ascii", "ignore") for text in texts)
    return b"bext", struct.pack("<256s32s32x10s8sQH64x190x", *plain, timecode, 1)


def _info(tags: Tags) -> list[Chunk]:
    texts = {name: tags[key].encode() + b"\0" for name, key in _INFO.items() if key in tags}
    return [_list(b"INFO", texts.items())] if texts else []


def _list(kind: bytes, parts: Iterable[Chunk]) -> Chunk:
    sized = (name + struct.pack("<I", len(c)) + c + bytes(len(c) % 2) for name, c in parts)
    return b"LIST", kind + b"".join(sized)


def _entries(tags: dict[str, str]) -> list[bytes]:
    return [f"{key.upper()}={text}".encode() for key, text in tags.items() if text]


def _comments(entries: list[bytes]) -> Chunk:
    return chunks.VORBIS_COMMENT, chunks.comment_block(entries)


def _our_element(record: Record) -> bytes:
    return element("SCORE_TAKE", json.dumps(record))


def _ixml(elements: bytes) -> Chunk:
    opening = b'<?xml version="1.0" encoding="UTF-8"?>\n<BWFXML><IXML_VERSION>2.10</IXML_VERSION>'
    return b"iXML", _even(opening + elements + b"<TRACK_LIST/></BWFXML>")  # wavinfo needs that list


def _even(text: bytes) -> bytes:
    """Some readers trip over a pad byte."""
    return text + (text[-1:] if text.endswith(b"\0") else b" ") * (len(text) % 2)


def _parsed(text: str | bytes) -> Record | None:
    try:
        found = json.loads(text[:_MAX_RECORD_BYTES])
    except (ValueError, RecursionError):
        return None
    return found if isinstance(found, dict) and found.get("format") == FORMAT else None


def read_record(path: Path) -> Record | None:
    return record_in(read_origin(path))


def record_in(origin: Origin | None) -> Record | None:
    """From iXML or from any tag, since tools that copy a file rename its tags."""
    if origin is None:
        return None
    elements = (_OUR_ELEMENT.search(content) for name, content in origin.chunks if name == b"iXML")
    texts = [html.unescape(found[1].decode(errors="replace")) for found in elements if found]
    return next(filter(None, map(_parsed, [*texts, *origin.tags.values()])), None)
