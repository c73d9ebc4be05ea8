"""Whatever audio a user owns is read whole, or refused with the true reason."""

import random
import re
import struct
import tracemalloc

import pytest
import soundfile
import torch
from support import ffmpeg
from support.files import append_chunks, chunk, save
from support.toys import mixed, noise, tone, toy_judges

from score_audio.audio import clip as audio
from score_audio.audio.reading import is_audio, read_audio
from score_audio.errors import ScoreError
from score_audio.export.writer import export
from score_audio.runtime.store import Store
from score_audio.settings import Delivery
from score_audio.takes.imported import find_files, rank_files

PICTURE = ("-f", "lavfi", "-i", "color=s=32x32:d=3")


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    """A burst and then a tone, so that a variable bit rate varies."""
    samples = torch.cat([noise(0.5, channels=2).samples, tone(300, 2.5).samples.expand(2, -1)], 1)
    return save(
        tmp_path_factory.mktemp("read") / "plain.wav", audio.Clip(samples, 48_000), "PCM_24"
    )


@pytest.mark.parametrize(
    ("name", "options", "encoding"),
    [
        ("a.caf", ["-c:a", "pcm_s24le"], "wav24"),
        ("a.w64", ["-c:a", "pcm_s24le"], "wav24"),
        ("a.wv", [], "wav24"),
        ("alac.m4a", ["-c:a", "alac"], "wav24"),
        ("a.AIF", ["-c:a", "pcm_s24be"], "aiff24"),
        ("a.flac", [], "flac24"),
        ("rf64.wav", ["-c:a", "pcm_s24le", "-rf64", "always"], "wav24"),
        ("int.wav", ["-c:a", "pcm_s32le"], "wav32"),
        ("double.wav", ["-c:a", "pcm_f64le"], "wav64f"),
        ("a.mov", [*PICTURE, "-c:a", "pcm_s24le"], "wav24"),
    ],
)
def test_lossless_files_give_the_very_samples(plain, name, options, encoding):
    file = ffmpeg.convert(plain, plain.with_name(name), *options)
    clip = read_audio(file)
    assert clip.samples.numpy().tolist() == soundfile.read(plain)[0].T.tolist()
    assert (is_audio(file), clip.origin.encoding, clip.origin.checksum) == (True, encoding, None)


def with_data_size(plain, size):
    content = bytearray(plain.read_bytes())
    at = content.index(b"data") + 4
    content[4:8], content[at : at + 4] = (
        (36 + size).to_bytes(4, "little"),
        size.to_bytes(4, "little"),
    )
    (file := plain.with_name(f"size-{size}.wav")).write_bytes(content)
    return file


def phone_call(plain):
    return save(plain.with_name("gsm.wav"), read_audio(plain).mono().resampled(8000), "GSM610")


@pytest.mark.parametrize(
    "make",
    [
        lambda plain: ffmpeg.piped(plain, plain.with_name("vbr.mp3"), "mp3", "-q:a", "2"),
        lambda plain: ffmpeg.piped(plain, plain.with_name("streamed.flac"), "flac"),
        lambda plain: ffmpeg.piped(plain, plain.with_name("streamed.wav"), "wav"),
        lambda plain: with_data_size(plain, 0),
        lambda plain: with_data_size(plain, 60_000),
        lambda plain: with_data_size(plain, 6_000_000),
        phone_call,
        lambda plain: ffmpeg.convert(plain, plain.with_name("memo.m4a")),
        lambda plain: ffmpeg.convert(plain, plain.with_name("a.opus")),
        lambda plain: ffmpeg.convert(plain, plain.with_name("film.mp4"), *PICTURE),
        lambda plain: ffmpeg.convert(plain, plain.with_name("7.1.m4a"), "-ac", "8"),
    ],
)
def test_lossy_files_and_wrong_lengths_are_read_to_their_end(plain, make):
    clip = read_audio(make(plain))
    assert clip.seconds == pytest.approx(3, abs=0.06)
    assert clip.samples[:, -clip.sample_rate // 5 :].abs().max() > 0.1


@pytest.mark.parametrize(("seconds", "rate"), [(0.2, 44_100), (0.6, 24_000), (3, 48_000)])
def test_an_ogg_has_its_exact_length_however_short(seconds, rate, tmp_path):
    file = save(tmp_path / "a.ogg", noise(seconds, rate))
    wanted = torch.from_numpy(soundfile.read(file, dtype="float32")[0])[None]
    torch.testing.assert_close(read_audio(file).samples, wanted, atol=1e-5, rtol=0)


@pytest.mark.parametrize("claimed", [0, 60_000])
@pytest.mark.parametrize("kind", ["AIFF", "RF64", "W64", "CAF"])
def test_other_unfinished_recordings_are_read_to_their_end(plain, kind, claimed, tmp_path):
    samples, rate = soundfile.read(plain, dtype="float32")
    short, file = tmp_path / "short", tmp_path / "file"
    soundfile.write(short, samples[: claimed // 6], rate, "PCM_24", format=kind)
    soundfile.write(file, samples, rate, "PCM_24", format=kind)
    file.write_bytes(short.read_bytes() + file.read_bytes()[short.stat().st_size :])
    assert read_audio(file).samples.T.equal(torch.from_numpy(samples))


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "FLOAT"])
def test_big_endian_wav(subtype, tmp_path):
    soundfile.write(file := tmp_path / "a.wav", noise().samples.T, 48_000, subtype, "BIG")
    torch.testing.assert_close(read_audio(file).samples, noise().samples, atol=1e-4, rtol=0)


@pytest.mark.parametrize("suffix", ["webm", "mts", "mkv"])
def test_a_hole_in_a_videos_container_is_refused(suffix, tmp_path):
    file = ffmpeg.convert(save(tmp_path / "a.wav", noise(10)), tmp_path / f"a.{suffix}")
    assert read_audio(file).seconds == pytest.approx(10, abs=0.06)
    content = bytearray(file.read_bytes())
    content[len(content) // 2 : len(content) * 6 // 10] = bytes(
        len(content) * 6 // 10 - len(content) // 2
    )
    file.write_bytes(content)
    with pytest.raises(ScoreError, match=r"damaged at [45]\.\d s"):
        read_audio(file)


def test_what_follows_the_audio_is_not_taken_for_more(tmp_path):
    tagged = append_chunks(save(tmp_path / "a.wav", tone()), chunk(b"id3 ", bytes(9000)))
    stray = save(tmp_path / "b.wav", tone())
    stray.write_bytes(stray.read_bytes() + b"ID3\4" + b"\xff" * 9000)
    cut = append_chunks(save(tmp_path / "c.wav", tone()), chunk(b"_PMX", b"x" * 30_000)[:20_000])
    assert [read_audio(file).seconds for file in (tagged, stray, cut)] == [1, 1, 1]


def test_an_mp3_with_a_picture_in_an_ape_tag(plain, tmp_path):
    file, picture = ffmpeg.convert(plain, tmp_path / "a.mp3"), random.Random(0).randbytes(90_000)
    footer = b"APETAGEX" + struct.pack("<4I8x", 2000, len(picture) + 32, 1, 0)
    file.write_bytes(file.read_bytes() + picture + footer)
    assert read_audio(file).seconds == pytest.approx(3, abs=0.03)


def test_joined_mp3s_are_read_unless_their_formats_differ(plain, tmp_path):
    first = ffmpeg.convert(plain, tmp_path / "a.mp3").read_bytes()
    other = ffmpeg.convert(plain, tmp_path / "b.mp3", "-ac", "1").read_bytes()
    (tmp_path / "same.mp3").write_bytes(first + first)
    (tmp_path / "mixed.mp3").write_bytes(first + other)
    assert read_audio(tmp_path / "same.mp3").seconds == pytest.approx(6, abs=0.1)
    with pytest.raises(ScoreError, match=r"changes its sample rate or channels at 3\.0 s"):
        read_audio(tmp_path / "mixed.mp3")


@pytest.mark.parametrize("suffix", ["flac", "mp3", "ogg", "m4a", "wv"])
def test_damage_in_the_middle_is_refused_and_never_skipped(suffix, tmp_path):
    file = ffmpeg.convert(save(tmp_path / "a.wav", noise(5)), tmp_path / f"a.{suffix}")
    content = bytearray(file.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 3000] = random.Random(0).randbytes(3000)
    file.write_bytes(content)
    with pytest.raises(ScoreError, match=r"damaged at [12]\.\d s"):
        read_audio(file)


@pytest.mark.parametrize("codec", ["libvorbis", "libopus"])
def test_any_lost_page_of_an_ogg_is_refused_at_its_time(codec, tmp_path):
    file = ffmpeg.convert(save(tmp_path / "a.wav", noise(5.5)), tmp_path / "a.ogg", "-c:a", codec)
    whole = file.read_bytes()
    pages = [found.start() for found in re.finditer(b"OggS", whole)][2:]  # of a second each
    assert len(pages) == 6
    for second, page in list(enumerate(pages))[1:-1]:
        file.write_bytes(whole[: page + 500] + bytes(100) + whole[page + 600 :])
        with pytest.raises(ScoreError, match=rf"damaged at {second}\.[01] s"):
            read_audio(file)


@pytest.mark.parametrize("codec", ["libvorbis", "libopus", "flac"])
def test_an_ogg_that_starts_late_is_not_called_damaged(codec, plain, tmp_path):
    file = ffmpeg.convert(plain, tmp_path / "a.ogg", "-c:a", codec, "-output_ts_offset", "100")
    assert read_audio(file).seconds == pytest.approx(3, abs=0.03)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_a_title_in_a_western_code_page_is_read_and_exported(encoding, tmp_path):
    title = chunk(b"INAM", "Café \u2013 pluie\0".encode(encoding))
    file = append_chunks(save(tmp_path / "a.wav", noise()), chunk(b"LIST", b"INFO" + title))
    takes = rank_files([file], "rain", mixed(toy_judges()), True, Store(), print)
    (flac,) = export(takes, takes.usable, tmp_path, Delivery("flac16"))
    assert ffmpeg.probe(flac)[1]["title"] == "Café \u2013 pluie"


def test_each_refusal_gives_its_own_reason_and_ends_no_ranking(plain, tmp_path):
    save(tmp_path / "good.wav", noise())
    ffmpeg.convert(plain, tmp_path / "mute.mp4", *PICTURE, "-an")
    save(tmp_path / "none.wav", audio.Clip(torch.zeros(1, 0), 48_000))
    (tmp_path / "empty.mp3").touch()
    (tmp_path / "list.wav").write_text("ffconcat version 1.0\nfile good.wav\n")
    reasons = {
        "empty": "is empty",
        "list": "another kind",
        "mute": "no sound",
        "none": "no samples",
    }
    for given in ([tmp_path], [tmp_path / "*"], sorted(tmp_path.iterdir())):
        skipped = []
        files = find_files(given, skipped.append)
        (take,) = rank_files(
            files, "rain", mixed(toy_judges()), True, Store(), skipped.append
        ).ranked
        assert take.id.endswith("good.wav")
        for line, (name, reason) in zip(skipped, reasons.items(), strict=True):
            assert (name in line, reason in line) == (True, True), line


def test_the_limits_stop_the_decoder(tmp_path, monkeypatch):
    long = ffmpeg.piped(save(tmp_path / "a.wav", tone(seconds=100)), tmp_path / "a.flac", "flac")
    monkeypatch.setattr(audio, "MAX_SECONDS", 1)
    tracemalloc.start()
    try:
        with pytest.raises(ScoreError, match="too long"):
            read_audio(long)
        assert tracemalloc.get_traced_memory()[1] < 2e6  # of 19 MB
    finally:
        tracemalloc.stop()
