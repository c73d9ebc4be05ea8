"""The readers, on files with a part changed: each gives its result or a message, never a crash."""

import json
import struct
from contextlib import suppress
from copy import deepcopy
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.files import encode
from support.toys import FormulaJudge, tone

from score_audio.calibration import read_calibration
from score_audio.composite import single
from score_audio.edit import describe_edit
from score_audio.errors import ScoreError
from score_audio.export.metadata import read_record
from score_audio.export.replay import read_recorded
from score_audio.picks import Pick
from score_audio.settings import Replace
from score_audio.takes import TakeId

RELEASED = Path(__file__).parent / "fixtures/version-1"
RECORD = read_record(RELEASED / "take.wav")
RECORD["recipe"]["edit"] = describe_edit(Replace(0.1, 0.2), "0")
STATISTICS = json.loads((RELEASED / "statistics.json").read_bytes())
MISSING = object()
ODD = st.sampled_from([MISSING, None, True, "", "\ud800", -1, 10**400, [], {}, [[]], {"a": None}])
briefly = settings(max_examples=300)


def places(value, path=()):
    yield path
    for key, inner in value.items() if isinstance(value, dict) else ():
        yield from places(inner, (*path, key))


@st.composite
def changed(draw, original):
    root = {"file": deepcopy(original)}
    *parents, key = draw(st.sampled_from(list(places(original, ("file",)))))
    holder = root
    for parent in parents:
        holder = holder[parent]
    holder[key] = draw(ODD | st.floats() | st.text(max_size=8))
    if holder[key] is MISSING:
        del holder[key]
    return json.dumps(root.get("file"))


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz") / "file"


def with_record(text):
    """A WAV whose iXML chunk holds `text` where the record belongs."""
    plain = encode(tone(seconds=0.01), "wav16", RECORD).replace(b"iXML", b"junk")
    escaped = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    xml = f"<BWFXML><SCORE_TAKE>{escaped}</SCORE_TAKE></BWFXML>".encode()
    body = plain[8:] + b"iXML" + struct.pack("<I", len(xml)) + xml + b"\0" * (len(xml) % 2)
    return b"RIFF" + struct.pack("<I", len(body)) + body


def test_the_unchanged_record_reads(file):
    file.write_bytes(with_record(json.dumps(RECORD)))
    assert read_recorded(file).edit.end == 0.2


@briefly
@given(changed(RECORD))
def test_take_records(file, text):
    file.write_bytes(with_record(text))
    with suppress(ScoreError):
        found = read_recorded(file)
        file.write_bytes(encode(tone(seconds=0.01), found.delivery.encoding, found.record))
        assert read_record(file)["prompt"] == found.record["prompt"]


@briefly
@given(changed(STATISTICS))
def test_statistics(file, text):
    judge = FormulaJudge("clap", None)
    judge.fingerprint = STATISTICS["rewards"]["clap"]["fingerprint"]
    file.write_text(text)
    with suppress(ScoreError):
        (term,) = read_calibration(file).apply(single(judge)).terms
        assert 0 < term.statistics.std < float("inf")


@briefly
@given(changed({"version": 1, "take": "7:3/51~0.2:1/80:0", "sound": "a", "search": None}))
def test_picks(text):
    with suppress(ScoreError):
        take = TakeId.parse(Pick.parse(text).take)
        assert TakeId.parse(str(take)) == take


@briefly
@given(
    st.sampled_from([b"RIFF", b"fmt ", b"bext", b"iXML", b"data"]),
    st.integers(0, 24),
    st.binary(min_size=1, max_size=4) | st.just(b"\xff\xff\xff\xff"),
    st.none() | st.integers(0, 3000),
)
def test_wav_chunks(file, chunk, offset, garbage, length):
    content = bytearray(encode(tone(seconds=0.01), "wav24", RECORD))
    at = content.index(chunk) + offset
    content[at : at + len(garbage)] = garbage
    file.write_bytes(content[:length])
    with suppress(ScoreError):
        assert read_recorded(file).record == RECORD
