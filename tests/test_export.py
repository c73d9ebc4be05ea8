import json
import os
import sys

import numpy as np
import pytest
import scipy.signal
import soundfile
import torch
import wavinfo
from hypothesis import given
from hypothesis import strategies as st
from pathvalidate import validate_filename
from support import ffmpeg
from support.files import encode
from support.toys import (
    RUNTIME,
    mixed,
    noise,
    tone,
    toy_judges,
)

import score_audio
from score_audio.audio.clip import Clip, Spliced
from score_audio.audio.reading import read_audio
from score_audio.errors import ScoreError
from score_audio.export.metadata import read_record
from score_audio.export.names import stem_for, subfolder
from score_audio.export.record import take_record
from score_audio.export.writer import export, write_take
from score_audio.ezaudio.model import load_ezaudio
from score_audio.ezaudio.source import describe
from score_audio.rewards.composite import single
from score_audio.runtime.files import require_writable
from score_audio.runtime.store import Store
from score_audio.search.driver import search
from score_audio.search.rendering import Renderer
from score_audio.settings import ENCODINGS, Delivery, Plan, Sampling
from score_audio.takes.imported import rank_clips

PROMPT = 'Café "door" <slams> & ../creaks'


def write(clip, folder, prompt=PROMPT, **delivery):
    takes = rank_clips([noise()], prompt, mixed(toy_judges()), True, Store())
    return write_take(Spliced(clip), take_record(takes, takes.best), folder, Delivery(**delivery))


@pytest.mark.parametrize(
    ("encoding", "codec", "bits"),
    [
        ("wav24", "pcm_s24le", 24),
        ("wav16", "pcm_s16le", 16),
        ("wav32f", "pcm_f32le", 32),
        ("flac24", "flac", 24),
        ("flac16", "flac", 16),
    ],
)
def test_files_are_what_they_say(encoding, codec, bits, tmp_path):
    path = write(tone(rate=24_000, seconds=3.375), tmp_path, encoding=encoding)
    stream, tags = ffmpeg.probe(path)
    depth = int(stream["bits_per_sample"] or stream["bits_per_raw_sample"])
    assert (stream["codec_name"], depth, stream["sample_rate"]) == (codec, bits, "48000")
    assert tags["title"] == read_record(path)["prompt"] == PROMPT
    assert tags["comment"] == (PROMPT if codec == "flac" else PROMPT.replace("é", "e"))
    wanted = tone(seconds=3.375).samples
    torch.testing.assert_close(
        read_audio(path).samples[:, 500:-500], wanted[:, 500:-500], atol=1e-4, rtol=0
    )


def test_wavinfo_reads_the_broadcast_chunks(tmp_path):
    path = write(tone(seconds=4801 / 48_000), tmp_path)  # an odd number of bytes
    info = wavinfo.WavInfoReader(path)
    assert info.bext.description == 'Cafe "door" <slams> & ../creaks'
    assert (info.bext.originator, info.bext.version, info.data.frame_count) == (
        "score-audio",
        1,
        4801,
    )
    assert info.ixml.raw_xml.findtext("NOTE") == PROMPT
    assert json.loads(info.ixml.raw_xml.findtext("SCORE_TAKE")) == read_record(path)
    assert int.from_bytes(path.read_bytes()[4:8], "little") == path.stat().st_size - 8


def test_a_take_that_peaks_at_1_8_is_saved_without_clipping(tmp_path):
    saved = read_audio(write(tone(peak=1.8), tmp_path))
    assert saved.peak == pytest.approx(10 ** (-1.05 / 20), abs=0.01)
    torch.testing.assert_close(saved.samples, tone(peak=saved.peak).samples, atol=1e-4, rtol=0)


def test_the_ceiling_holds_between_samples(tmp_path):
    quarter_rate = torch.tensor([0.8, 0.8, -0.8, -0.8]).repeat(1, 12_000) * torch.hann_window(
        48_000
    )
    assert -1.3 <= ffmpeg.meter(write(Clip(quarter_rate, 48_000), tmp_path))[1] <= -1
    assert -1.6 <= ffmpeg.meter(write(noise(7, 44_100), tmp_path, lufs=0))[1] <= -1


def test_loudness_targets(tmp_path):
    assert ffmpeg.meter(write(tone(8000, 3, 24_000), tmp_path, lufs=-16))[0] == pytest.approx(
        -16, abs=0.11
    )
    click = Clip(0.01 * torch.exp(-(torch.arange(9600.0) - 500).abs() / 20)[None], 48_000)
    assert ffmpeg.meter(write(click, tmp_path, lufs=-16))[1] == pytest.approx(-1, abs=0.3)
    assert read_audio(write(tone(peak=0), tmp_path, lufs=-16, encoding="wav16")).peak == 0


def test_dither_keeps_a_tone_below_the_last_bit(tmp_path):
    faint = tone(1000, peak=0.3 / 32768)
    saved = read_audio(write(faint, tmp_path, encoding="wav16")).samples
    assert float((saved * faint.samples).sum() / faint.samples.square().sum()) == pytest.approx(
        1, abs=0.1
    )


def test_resampling_adds_no_images(tmp_path):
    saved = read_audio(write(tone(10_000, rate=24_000), tmp_path)).samples[0].numpy()
    _, power = scipy.signal.welch(saved[4800:-4800], 48_000, "blackmanharris", 4800)
    assert 10 * np.log10(power[1400] / power[1000]) < -100


@given(st.text(max_size=300))
def test_names_are_valid_everywhere(prompt):
    name = f"{stem_for(prompt)}_01.wav"
    validate_filename(name, platform="universal", max_len=80)
    assert name[0].isalnum()


def test_nothing_is_overwritten(tmp_path):
    (tmp_path / "CON_02.WAV").write_text("mine")
    names = [write(tone(), tmp_path, "con").name for _ in range(2)]
    assert names == ["con_03.wav", "con_04.wav"]
    assert (tmp_path / "CON_02.WAV").read_text() == "mine"


@pytest.mark.parametrize(
    "typed", ["..", "a/../../b", "..\\b", "/etc", "C:\\sfx", "\\\\server\\share", "a?", "nul"]
)
def test_folders_stay_inside_the_output_folder(typed, tmp_path):
    assert subfolder(tmp_path, " sfx\\Doors/ ") == tmp_path / "sfx/Doors"
    with pytest.raises(ScoreError, match="inside the output folder"):
        subfolder(tmp_path, typed)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file sizes")
def test_a_full_disk_leaves_no_partial_file(tmp_path):
    import resource

    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    for size in (1000, 144_200):  # while the samples are encoded, and while they are copied
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
        try:
            with pytest.raises(ScoreError, match="Could not write to"):
                write(tone(), tmp_path)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)
        assert list(tmp_path.iterdir()) == []


def evolved_child(model, folder, **delivery):
    source = describe(model, "a dog barking", Sampling(0.5, 6, 3.0, eta=0.5), avoid="rain")
    takes = search(Renderer(source, RUNTIME), single(toy_judges()[1]), Plan("evosearch", 4, seed=9))
    child = next(take for take in takes.ranked if take.round == 2)
    (path,) = export(takes, [child], folder, Delivery(**delivery))
    return path


@pytest.fixture(scope="module")
def exported(checkpoint, tmp_path_factory):
    return evolved_child(load_ezaudio(checkpoint("tiny"), RUNTIME), tmp_path_factory.mktemp("out"))


@pytest.mark.parametrize("encoding", ENCODINGS[::2])
def test_a_take_is_rebuilt_from_its_file(encoding, mini_model, tmp_path):
    path = evolved_child(mini_model, tmp_path, encoding=encoding, sample_rate=44_100, lufs=-30)
    again = score_audio.replay(path, tmp_path)
    assert again != path
    assert read_record(again) == read_record(path)
    torch.testing.assert_close(
        read_audio(again).samples, read_audio(path).samples, atol=1e-3, rtol=0
    )


@pytest.mark.download
def test_replay_asks_for_its_model_and_checks_it(exported, checkpoint, tmp_path):
    assert str(checkpoint("tiny").parent).encode() not in exported.read_bytes()
    with pytest.raises(ScoreError, match=r"needs the model ezaudio_s3_tiny\.pt"):
        score_audio.replay(exported, tmp_path)
    with pytest.raises(ScoreError, match="mini has other weights"):
        score_audio.replay(exported, tmp_path, model="mini")
    again = score_audio.replay(exported, tmp_path, model=checkpoint("tiny"))
    torch.testing.assert_close(
        read_audio(again).samples, read_audio(exported).samples, atol=1e-4, rtol=0
    )


@pytest.mark.download
def test_replay_says_what_it_cannot_rebuild(exported, tmp_path):
    with pytest.raises(ScoreError, match="imported audio"):
        score_audio.replay(write(tone(), tmp_path), tmp_path)
    soundfile.write(tmp_path / "plain.wav", tone().samples.T, 48_000)
    with pytest.raises(ScoreError, match="no take record"):
        score_audio.replay(tmp_path / "plain.wav", tmp_path)
    (tmp_path / "new.wav").write_bytes(
        encode(tone(), "wav24", read_record(exported) | {"version": 99})
    )
    with pytest.raises(ScoreError, match="newer release"):
        score_audio.replay(tmp_path / "new.wav", tmp_path)


@given(st.lists(st.tuples(st.integers(0, 1700), st.integers(0, 255)), min_size=1, max_size=3))
@pytest.mark.download
def test_a_damaged_file_gets_a_message(exported, damage):
    content = bytearray(exported.read_bytes())
    for place, byte in damage:
        content[place] = byte
    damaged = exported.with_name("damaged.wav")
    damaged.write_bytes(content)
    with pytest.raises(ScoreError):  # at best its model is missing
        score_audio.replay(damaged, exported.parent)


def test_what_a_killed_export_left_is_swept_up_but_not_one_under_way(tmp_path):
    left, under_way, users = (tmp_path / f".{name}.part" for name in ("a" * 32, "b" * 32, "mine"))
    for file in (left, under_way, users):
        file.touch()
    for file in (left, users):
        os.utime(file, (0, 0))
    require_writable(tmp_path)
    assert set(tmp_path.iterdir()) == {under_way, users}
