import pytest
import soundfile
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import ffmpeg
from support.toys import noise, tone

from score_audio.audio.clip import Clip
from score_audio.audio.loudness import as_output, loudness, rejection


@pytest.mark.parametrize(
    "clip",
    [
        tone(8000, 3),
        tone(8000, 3, 24_000),
        tone(60, 3, 44_100),
        noise(4, channels=2),
        noise(4, channels=6),
    ],
    ids=["8 kHz", "8 kHz at 24 kHz", "60 Hz", "stereo", "5.1"],
)
def test_loudness_agrees_with_ffmpeg(clip, tmp_path):
    soundfile.write(tmp_path / "a.wav", clip.samples.T, clip.sample_rate, "FLOAT")
    assert loudness(clip) == pytest.approx(ffmpeg.meter(tmp_path / "a.wav")[0], abs=0.15)


@given(st.floats(-35, 20), st.floats(0.01, 2), st.integers(0, 99), st.integers(1, 2))
def test_a_takes_own_level_cannot_matter(decibels, seconds, seed, channels):
    clip = noise(seconds, 16_000, seed, channels)
    matched, from_other_level = (
        as_output(c, True) for c in (clip, clip.scaled(10 ** (decibels / 20)))
    )
    torch.testing.assert_close(from_other_level.samples, matched.samples, atol=1e-4, rtol=0)
    assert loudness(matched) == pytest.approx(-23, abs=0.01) or matched.peak == pytest.approx(
        0.891, abs=1e-3
    )


def test_a_click_is_held_at_the_peak_ceiling():
    click = torch.zeros(1, 9600)
    click[0, 100] = 0.01
    heard = as_output(Clip(click, 48_000), matched=True)
    assert heard.peak == pytest.approx(10 ** (-1 / 20))
    assert loudness(heard) < -23


def test_silence_stays_silent():
    assert as_output(tone(peak=0), matched=True).peak == 0
    assert as_output(tone(peak=1e-4), matched=True).peak == pytest.approx(1e-4)


def test_as_generated_is_untouched_unless_it_would_clip():
    assert torch.equal(as_output(tone(peak=0.95), matched=False).samples, tone(peak=0.95).samples)
    torch.testing.assert_close(
        as_output(tone(peak=1.8), False).samples, tone(peak=10 ** (-1 / 20)).samples
    )


def test_what_is_rejected():
    wave = tone().samples
    assert rejection(tone(peak=0.0011)) is None
    assert rejection(tone(peak=0.0009)) == "silent"
    assert rejection(tone(seconds=0)) == "silent"
    assert rejection(Clip(wave / 0, 48_000)) == "not finite"
    assert rejection(Clip(torch.cat([wave, -wave]), 48_000)) is None
