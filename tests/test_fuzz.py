"""The readers, on files with a part changed: each gives its result or a message, never a crash."""

import json
import struct
from copy import deepcopy
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.files import encode
from support.toys import FormulaJudge, tone

from score_audio.errors import ScoreError
from score_audio.export.metadata import read_record
from score_audio.export.replay import read_recorded
from score_audio.rewards.calibration import read_calibration
from score_audio.rewards.composite import single
from score_audio.settings import Replace
from score_audio.takes.picks import Pick
from score_audio.takes.take import TakeId

RELEASED = Path(__file__).parent / "fixtures/version-1"
RECORD = read_record(RELEASED / "take.wav")
RECORD["recipe"]["edit"] = {
    "mode": "replace",
    "start": 0.1,
    "end": 0.2,
    "old_level": False,
    "source": "0",
}
STATISTICS = json.loads((RELEASED / "statistics.json").read_bytes())
PICK = {"version": 2, "take": "7:3/51~0.2:1/80:0", "sound": "a"}
PICK |= {"search": f"{0:016}-{1:016}", "holds": True}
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


def or_none(read):
    """What a reader gives, or None if it refuses with a message."""
    try:
        return read()
    except ScoreError:
        return None


def read_statistics(file):
    judge = FormulaJudge("clap", None)
    judge.fingerprint = STATISTICS["rewards"]["clap"]["fingerprint"]
    return read_calibration(file).apply(single(judge)).terms[0].statistics


def test_each_reader_accepts_what_is_unchanged(file):
    """Or refusing everything would pass the others."""
    file.write_bytes(with_record(json.dumps(RECORD)))
    assert read_recorded(file).recipe.edit == Replace(0.1, 0.2)
    file.write_bytes(encode(tone(seconds=0.01), "wav24", RECORD))
    assert read_recorded(file).record == RECORD
    file.write_text(json.dumps(STATISTICS))
    assert read_statistics(file).std == STATISTICS["rewards"]["clap"]["std"]
    assert Pick.parse(json.dumps(PICK)) == Pick(*list(PICK.values())[1:])
    assert str(TakeId.parse(PICK["take"])) == PICK["take"]


@briefly
@given(changed(RECORD))
def test_take_records(file, text):
    file.write_bytes(with_record(text))
    if found := or_none(lambda: read_recorded(file)):
        file.write_bytes(encode(tone(seconds=0.01), found.delivery.encoding, found.record))
        assert read_record(file)["prompt"] == found.record["prompt"]


@briefly
@given(changed(STATISTICS))
def test_statistics(file, text):
    file.write_text(text)
    if statistics := or_none(lambda: read_statistics(file)):
        assert 0 < statistics.std < float("inf")


@briefly
@given(changed(PICK))
def test_picks(text):
    if take := or_none(lambda: TakeId.parse(Pick.parse(text).take)):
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
    assert or_none(lambda: read_recorded(file).record) in (None, RECORD)
