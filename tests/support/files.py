"""Audio files for tests, put together by hand."""

import io
import struct
import tempfile

import soundfile

from score_audio.audio.clip import Spliced
from score_audio.export.containers import write_audio
from score_audio.export.delivery import fit_delivery
from score_audio.settings import Delivery


def encode(clip, encoding, record):
    """The bytes of an exported file that carries exactly this record."""
    file = io.BytesIO()
    write_audio(
        file,
        Spliced(clip),
        fit_delivery(Delivery(encoding), None, 1, False),
        record,
        tempfile.gettempdir(),
    )
    return file.getvalue()


def save(path, clip, subtype=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, clip.samples.T, clip.sample_rate, subtype)
    return path


def chunk(name, content, order="<"):
    return name + struct.pack(f"{order}I", len(content)) + content + bytes(len(content) % 2)


def append_chunks(path, *chunks, order="<"):
    content = path.read_bytes() + b"".join(chunks)
    path.write_bytes(content[:4] + struct.pack(f"{order}I", len(content) - 8) + content[8:])
    return path


IXML = b"""<?xml version="1.0" encoding="UTF-8"?>
<BWFXML><PROJECT>Caf\xc3\xa9 &amp; rain</PROJECT><SCENE>12</SCENE><TAKE>3</TAKE>
<TRACK_LIST><TRACK><CHANNEL_INDEX>1</CHANNEL_INDEX><NAME>Boom</NAME></TRACK></TRACK_LIST>
<SPEED><FILE_SAMPLE_RATE>48000</FILE_SAMPLE_RATE><AUDIO_BIT_DEPTH>16</AUDIO_BIT_DEPTH></SPEED>
<BEXT><BWF_TIME_REFERENCE_LOW>172800000</BWF_TIME_REFERENCE_LOW>
<BWF_TIME_REFERENCE_HIGH>0</BWF_TIME_REFERENCE_HIGH></BEXT></BWFXML>"""


def field_recording(path, clip):
    """A 16-bit WAV at 1:00:00 on the timeline, with iXML, a marker, a region and a loop."""
    bext = struct.pack(
        "<256s32s32s10s8sQH64x190x",
        *(b"SC12 TK3", b"Recorder", b"ref", b"2026-05-01", b"10:00:00", 172_800_000, 1),
    )
    cues = (struct.pack("<II4s3I", n, at, b"data", 0, 0, at) for n, at in ((1, 4800), (2, 9600)))
    region = struct.pack("<II4s4H", 2, 2400, b"rgn ", 0, 0, 0, 0)
    labels = chunk(b"labl", b"\1\0\0\0door\0") + chunk(b"ltxt", region)
    return append_chunks(
        save(path, clip, "PCM_16"),
        chunk(b"bext", bext + b"A=PCM,F=48000\r\n"),
        chunk(b"iXML", IXML),
        chunk(b"cue ", struct.pack("<I", 2) + b"".join(cues)),
        chunk(b"LIST", b"adtl" + labels),
        chunk(
            b"smpl", struct.pack("<15I", 0, 0, 20833, 64, 0, 0, 0, 1, 0, 0, 0, 480, 47_999, 0, 0)
        ),
        chunk(b"mine", b"odd"),
    )
