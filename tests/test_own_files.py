"""An edit or a ranking gives the user their own file back."""

import struct
import tracemalloc

import pytest
import soundfile
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import ffmpeg
from support.files import append_chunks, chunk, field_recording, save
from support.toys import (
    RUNTIME,
    FormulaJudge,
    editing,
    mixed,
    noise,
    toy_judges,
)
from wavinfo import WavInfoReader

import score_audio
from score_audio.audio.chunks import comment_block, read_comments
from score_audio.audio.clip import Clip, Spliced
from score_audio.audio.reading import read_audio
from score_audio.errors import ScoreError
from score_audio.export.metadata import converted, read_record
from score_audio.export.writer import export
from score_audio.ezaudio.source import describe
from score_audio.rewards.composite import single
from score_audio.runtime.store import Store
from score_audio.search.driver import search
from score_audio.search.rendering import Renderer
from score_audio.settings import Delivery, Extend, Loop, Plan, Replace, Vary
from score_audio.takes.imported import rank_clips

pytestmark = pytest.mark.edit

REGION = Replace(0.5, 0.8)
STEREO = noise(1.5, channels=2)


@pytest.fixture(scope="module")
def edit(mini_model):
    sound = Renderer(describe(mini_model, "rain falling", {"steps": 2}), RUNTIME)

    def exported(file, change=REGION, **delivery):
        reward = single(FormulaJudge("x", lambda x: x.std()))
        takes = search(editing(sound, read_audio(file), change), reward, Plan("naive"))
        return next(export(takes, [takes.best], file.parent / "out", Delivery(**delivery)))

    return exported


def ranked(clip, folder, **delivery):
    takes = rank_clips([clip], "rain", mixed(toy_judges()), True, Store())
    return next(export(takes, [takes.best], folder, Delivery(**delivery)))


def probed(file):
    stream, tags = ffmpeg.probe(file)
    keys = ("codec_name", "sample_rate", "channel_layout", "bits_per_raw_sample", "duration_ts")
    return {key: stream.get(key) for key in keys} | {
        k: v for k, v in tags.items() if k != "score_take"
    }


def wav_info(file):
    return {(scope, key): str(value) for scope, key, value in WavInfoReader(file).walk()}


def assert_same_outside_the_region(before, after):
    old, new = read_audio(before), read_audio(after)
    differs = (old.samples != new.samples).any(0).nonzero() / old.sample_rate
    assert (float(differs[0]), float(differs[-1])) == pytest.approx((0.47, 0.83), abs=0.002)


@pytest.mark.parametrize("change", [REGION, Vary(0.5)], ids=lambda change: change.mode)
def test_ffprobe_and_wavinfo_see_the_same_metadata_after_an_edit(edit, tmp_path, change):
    source = field_recording(tmp_path / "SC12 Café [3].wav", STEREO)
    once = edit(source, change)
    twice = edit(once)
    assert (once.name, twice.name) == ("SC12 Café [3]_01.wav", "SC12 Café [3]_01_01.wav")
    assert probed(source)["time_reference"] == "172800000"
    assert {scope for scope, _ in wav_info(source)} >= {"bext", "ixml", "cues", "smpl"}
    for result in (once, twice):
        assert (probed(result), wav_info(result)) == (probed(source), wav_info(source))
        assert chunk(b"mine", b"odd") in result.read_bytes()
        assert result.read_bytes().count(b"<SCORE_TAKE>") == 1
    assert_same_outside_the_region(once, twice)
    assert score_audio.replay(once, tmp_path / "again", source=source).name == once.name


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.wav", ["-c:a", "pcm_u8"]),
        ("a.wav", ["-c:a", "pcm_s32le", "-ar", "96000"]),
        ("a.wav", ["-c:a", "pcm_f32le", "-af", "volume=4"]),
        ("a.wav", ["-c:a", "pcm_s24le", "-af", "pan=5.1(side)|FL=c0|FR=c1|LFE=c0|SL=c1"]),
        ("a.wav", ["-c:a", "pcm_s16le", "-af", "pan=2.1|FL=c0|FR=c1|LFE=c0", "-rf64", "always"]),
        ("a.flac", ["-metadata", "comment=mine", "-metadata", "time_reference=48000"]),
        ("a.flac", ["-af", "pan=4.0|FL=c0|FR=c1|BC=c0"]),
        ("a.aiff", ["-c:a", "pcm_f32be"]),
        ("a.aiff", ["-c:a", "pcm_s8"]),
        ("a.aiff", ["-c:a", "pcm_s24be", "-write_id3v2", "1", "-metadata", "album=Rain"]),
    ],
)
def test_other_formats_come_back_as_they_were(edit, tmp_path, name, options):
    plain = save(tmp_path / "plain.wav", STEREO)
    source = ffmpeg.convert(plain, tmp_path / name, "-metadata", "title=Mine", *options)
    result = edit(source)
    assert result.name == name.replace("a.", "a_01.")
    declared = {"isgenerated": "true"} if name == "a.flac" else {}
    assert probed(result) == probed(source) | declared
    assert read_record(result)["recipe"]["edit"]["start"] == 0.5
    if "pcm_s32le" not in options:  # which are held as 32-bit floats
        assert_same_outside_the_region(source, result)


def test_b_format_stays_b_format(edit, tmp_path):
    soundfile.write(
        source := tmp_path / "a.wav", noise(1, channels=4).samples.T, 48_000, format="WAVEX"
    )
    guid = bytes.fromhex("010000002107d3118644c8c1ca000000")
    content = source.read_bytes()
    source.write_bytes(content[:40] + bytes(4) + guid + content[60:])
    assert edit(source).read_bytes()[20:60] == source.read_bytes()[20:60]


@pytest.mark.parametrize("name", ["a.mp3", "a.ogg", "a.m4a"])
def test_lossy_audio_comes_back_as_a_float_wav_that_replays_after_retagging(edit, tmp_path, name):
    source = ffmpeg.convert(
        save(tmp_path / "b.wav", STEREO), tmp_path / name, "-metadata", "title=Mine"
    )
    result = edit(source)
    assert (result.name, probed(result)["codec_name"], probed(result)["title"]) == (
        "a_01.wav",
        "pcm_f32le",
        "Mine",
    )
    assert_same_outside_the_region(source, result)
    retagged = ffmpeg.convert(
        source, tmp_path / f"re{name}", "-c", "copy", "-metadata", "title=New"
    )
    again = score_audio.replay(result, tmp_path, source=retagged)
    torch.testing.assert_close(
        read_audio(again).samples, read_audio(result).samples, atol=2e-3, rtol=0
    )


def test_positions_keep_their_times_at_another_rate(edit, tmp_path):
    source = field_recording(tmp_path / "a.wav", STEREO)
    info = WavInfoReader(edit(source, encoding="wav24", sample_rate=96_000))
    assert info.bext.time_reference == 345_600_000
    assert list(info.cues.each_cue()) == [(1, 9600), (2, 19_200)]
    assert (info.cues.label_and_note(1)[0], info.cues.range(2)) == ("door", 4800)
    assert [(loop.start, loop.end) for loop in info.smpl.sample_loops] == [(960, 95_999)]
    tags = ("FILE_SAMPLE_RATE", "AUDIO_BIT_DEPTH", "BWF_TIME_REFERENCE_LOW")
    assert [info.ixml.raw_xml.findtext(f".//{tag}") for tag in tags] == ["96000", "24", "345600000"]

    markers = (
        b"\0\2" + struct.pack(">HI", 1, 4800) + b"\4door\0" + struct.pack(">HI", 2, 9600) + b"\1x"
    )
    aiff = append_chunks(save(tmp_path / "a.aiff", STEREO), chunk(b"MARK", markers, ">"), order=">")
    halved = dict(read_audio(edit(aiff, sample_rate=24_000)).origin.chunks)[b"MARK"]
    assert struct.unpack(">4xI8xI2x", halved) == (2400, 4800)


def test_a_flacs_loop_tags_and_cue_sheet_keep_their_times():
    track = struct.pack(">Q27xB", 48_000, 1) + struct.pack(">Q4x", 480)
    kept = [(b"\4", comment_block([b"LoopStart=480", b"BPM=120"])), (b"\5", bytes(396) + 2 * track)]
    (_, comments), (_, sheet) = converted(kept, 48_000, 96_000, 24, False)
    assert read_comments(comments) == [b"LoopStart=960", b"BPM=120"]
    assert struct.unpack(">396xQ28xQ4xQ28xQ4x", sheet) == (96_000, 960) * 2


@pytest.mark.parametrize(
    ("rate", "timecode", "seconds"),
    [("25", "10:00:00:05", 36_000.2), ("30000/1001", "01:00:00;00", 3599.9964)],
)
def test_a_videos_timecode_becomes_the_wavs(tmp_path, rate, timecode, seconds):
    options = ("-f", "lavfi", "-i", f"color=s=32x32:d=1:r={rate}", "-timecode", timecode)
    video = ffmpeg.convert(save(tmp_path / "b.wav", STEREO), tmp_path / "a.mov", *options)
    assert WavInfoReader(ranked(read_audio(video), tmp_path)).bext.time_reference == round(
        48_000 * seconds
    )


def test_a_variation_is_as_loud_as_its_source(edit, tmp_path):
    source = save(tmp_path / "a.wav", STEREO.scaled(0.05), "PCM_24")
    assert ffmpeg.meter(edit(source, Vary()))[0] == pytest.approx(ffmpeg.meter(source)[0], abs=0.2)


def test_timecode_survives_a_trip_through_flac(edit, tmp_path):
    options = ("-write_bext", "1", "-metadata", "time_reference=4800")
    source = ffmpeg.convert(save(tmp_path / "b.wav", STEREO), tmp_path / "a.wav", *options)
    flac = edit(source, encoding="flac16", sample_rate=24_000)
    assert probed(flac)["time_reference"] == "2400"
    looped = WavInfoReader(edit(flac, Loop(0.4)))
    assert (looped.bext.time_reference, looped.fmt.bits_per_sample) == (2400, 16)


def test_a_loop_keeps_its_points_through_later_edits_and_is_refused_as_flac(edit, tmp_path):
    loop = edit(field_recording(tmp_path / "a.wav", STEREO), Loop(0.4))
    for file in (loop, edit(loop), edit(loop, Extend(0.2))):
        sampler = WavInfoReader(file).smpl
        assert [(each.start, each.end) for each in sampler.sample_loops] == [(0, 71_999)]
        assert sampler.midi_note == 64
    with pytest.raises(ScoreError, match="no place for loop points"):
        edit(loop, encoding="flac16")


def test_a_ranked_file_is_exported_as_its_own_samples_under_its_own_name(tmp_path):
    source = field_recording(tmp_path / "in/Rain 2.wav", STEREO.scaled(1 / STEREO.peak))
    first, second = (ranked(read_audio(source), tmp_path) for _ in range(2))
    assert (first.name, second.name) == ("Rain 2.wav", "Rain 2_01.wav")
    assert read_audio(first).samples.equal(read_audio(source).samples)
    assert (probed(first), wav_info(first)) == (probed(source), wav_info(source))
    assert (
        probed(ranked(read_audio(source), tmp_path, sample_rate=44_100))["sample_rate"] == "44100"
    )


@pytest.mark.parametrize(("bits", "subtype"), [(16, "PCM_16"), (24, "PCM_24"), (32, "FLOAT")])
def test_audio_from_a_wire_keeps_its_samples_too(tmp_path, bits, subtype):
    samples = (noise(1, 22_050).samples.double() * 2 ** (bits - 1)).round() / 2 ** (bits - 1)
    file = ranked(Clip(samples.float(), 22_050), tmp_path)
    assert (file.name, soundfile.info(file).subtype) == ("rain_01.wav", subtype)
    assert read_audio(file).samples.equal(samples.float())


@pytest.mark.parametrize("layout", ["2.1", "quad", "5.1", "6.1", "7.1"])
def test_a_loudness_target_agrees_with_ffmpeg_in_every_layout(tmp_path, layout):
    channels = {"2.1": 3, "quad": 4}.get(layout) or int(layout[0]) + 1
    many = save(tmp_path / "many.wav", noise(2, channels=channels).scaled(0.1))
    source = ffmpeg.convert(many, tmp_path / "a.wav", "-af", f"channelmap=channel_layout={layout}")
    result = ranked(read_audio(source), tmp_path / "out", lufs=-23)
    assert (ffmpeg.meter(result)[0], probed(result)["channel_layout"]) == (
        pytest.approx(-23, abs=0.15),
        layout,
    )


def test_a_flac_that_ffmpeg_copied_still_has_its_record(mini_model, tmp_path):
    sound = Renderer(describe(mini_model, "rain", {"steps": 1}), RUNTIME)
    takes = search(sound, mixed(toy_judges()), Plan("naive"))
    (file,) = export(takes, [takes.best], tmp_path, Delivery("flac16"))
    copy = ffmpeg.convert(file, tmp_path / "copy.flac", "-c", "copy")
    assert read_record(copy) == read_record(file) != None  # noqa: E711


def test_a_long_edit_is_written_without_a_second_copy(edit, tmp_path):
    source = save(tmp_path / "a.wav", Clip(noise(1, channels=2).samples.repeat(1, 100), 48_000))
    with torch.profiler.profile(profile_memory=True) as profile:
        tracemalloc.start()
        edit(source)
        by_python = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    whole = 100 * 48_000 * 2 * 4
    assert by_python < 1.6 * whole
    assert 0 < max(event.self_cpu_memory_usage for event in profile.events()) < 0.3 * whole


@given(st.integers(1, 40), st.integers(0, 30), st.integers(1, 20))
def test_a_splice_is_the_same_in_blocks_of_any_size(size, at, length):
    old, new = torch.arange(60.0).view(2, 30), -1 - torch.arange(float(length))[None]
    wanted = torch.nn.functional.pad(old, (0, max(0, at + length - 30)))
    wanted[1, at : at + length] = new
    spliced = Spliced(Clip(old, 8000), (1,), ((at, new),))
    assert torch.cat(list(spliced.blocks(size)), 1).equal(wanted)
    assert spliced.whole().samples.equal(wanted)
