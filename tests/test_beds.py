"""Loops that are longer than the model's window."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.toys import RUNTIME, gaussian

import score_audio
from score_audio.audio.reading import read_audio
from score_audio.diffusion.circle import decoded_round, in_windows
from score_audio.diffusion.noise import keyed_noise
from score_audio.editing import shaped
from score_audio.editing.bed import held
from score_audio.errors import ScoreError
from score_audio.ezaudio.model import load_ezaudio
from score_audio.ezaudio.source import describe
from score_audio.search.rendering import Renderer
from score_audio.settings import Bed
from score_audio.takes.take import TakeId


def band_levels(samples, rate, parts):
    """In dB, for each part: the whole, then three bands."""
    spectra = abs(np.fft.rfft(samples[: len(samples) // parts * parts].reshape(parts, -1))) ** 2
    edges = [round(hertz * len(samples) / parts / rate) for hertz in (100, 600, 3000)]
    return 10 * np.log10(np.c_[spectra.sum(1), np.add.reduceat(spectra, edges, 1)])


@given(st.integers(25, 400), st.integers(25, 100), st.integers(0, 9))
def test_the_windows_cover_the_circle_evenly(frames, width, step):
    x = keyed_noise((2, 3, frames), "")
    denoiser = in_windows(lambda x, _: 2 * x, min(width, frames), [0.9] * 10)
    torch.testing.assert_close(denoiser(x, step), 2 * x)


@given(st.integers(25, 900))
def test_decoding_in_pieces_leaves_no_trace(frames):
    def decode(latent):
        return torch.nn.functional.avg_pool1d(latent, 9, 1, 4).repeat_interleave(8, -1)

    latent = keyed_noise((1, frames), "")
    endless = decode(latent.repeat(1, 3)[None])[0, :, 8 * frames : 16 * frames]
    found = decoded_round(decode, latent, 8, 8 * frames)
    torch.testing.assert_close(found, endless, atol=1e-4, rtol=0)


def test_a_drift_in_level_and_colour_is_taken_out_and_a_crackle_is_not():
    rate, turn = 24_000, np.linspace(0, 2 * np.pi, 24_000 * 20, dtype=np.float32)
    low, high = keyed_noise((2, len(turn)), "").numpy()
    low = np.convolve(low, np.ones(16, np.float32) / 4, "same")
    drifting = low * 1.4 ** np.sin(turn) + high * 1.4 ** np.cos(2 * turn)
    before, after = (band_levels(x, rate, 10) for x in (drifting, held(drifting, rate, 2)))
    assert np.ptp(before, axis=0).min() > 3 > 1 > np.ptp(after, axis=0).max()
    high[100_000:100_500] *= 30
    assert np.abs(held(high, rate, 2) - high).max() < 0.1 * np.abs(high).max()


@pytest.mark.parametrize("prompt", ["rain falling", "a helicopter flying"])
def test_a_bed_on_mini_2_is_steady_seamless_and_never_repeats_itself(prompt, clap):
    plain = describe(load_ezaudio("mini-2", RUNTIME), prompt, {"schedule": "quick"})
    sound = Renderer(shaped(plain, Bed(8.01, stereo=True)), RUNTIME)
    clip = sound.clip(TakeId(3, 0))
    assert (clip.seconds, sound.denoiser_calls) == (pytest.approx(8.01), 6 * 45)
    left, right = clip.samples.numpy()
    mono = left + right
    assert np.ptp(band_levels(mono, 24_000, 4), axis=0).max() < 1.5
    assert np.corrcoef(left, right)[0, 1] < 0.7
    assert left.std() == pytest.approx(right.std(), rel=0.01)
    bends = abs(np.diff(np.r_[mono[-1:], mono, mono[:1]], 2))
    assert bends[[0, -1]].max() < np.quantile(bends, 0.995)
    likeness = np.fft.irfft(abs(np.fft.rfft(np.diff(mono, 2))) ** 2)
    assert abs(likeness[2400:-2400]).max() < 0.2 * likeness[0]
    assert next(clap.score([clip], [prompt]))["clap"] > next(clap.score([clip], ["a dog"]))["clap"]


@pytest.mark.parametrize("seconds", [0.5, 3.3])
@pytest.mark.download
def test_a_bed_is_exported_with_loop_points_and_replays(seconds, tmp_path, monkeypatch):
    options = {"model": "mini", "takes": 1, "steps": 3, "seconds": seconds}
    takes = score_audio.generate("rain", loop=True, stereo=True, **options)
    clip = read_audio(file := takes.best.export(tmp_path, lufs=-30))
    frames = round(48_000 * seconds)
    assert (clip.samples.shape, clip.origin.loop_spans) == ((2, frames), [(0, frames - 1)])
    monkeypatch.setenv("SCORE_AUDIO_STORE", str(tmp_path / "another store"))
    again = read_audio(score_audio.replay(file))
    torch.testing.assert_close(again.samples, clip.samples, atol=1e-3, rtol=0)
    with pytest.raises(ScoreError, match="no place for loop points"):
        takes.best.export(tmp_path, "flac16")


@pytest.mark.download
def test_a_variation_of_a_bed_is_a_bed_and_an_extension_says_that_it_is_none(tmp_path):
    small = {"takes": 1, "steps": 3}
    bed = score_audio.generate("rain", model="mini", loop=True, stereo=True, seconds=10.51, **small)
    file = bed.best.export(tmp_path, rate=44_100)
    varied = score_audio.edit(file, None, score_audio.Vary(0.3), **small)
    source, clip = read_audio(file), read_audio(varied.best.export(tmp_path))
    assert (clip.samples.shape, clip.repeats) == (source.samples.shape, True)
    bends = clip.samples.roll(100, 1).diff(n=2).abs()
    assert bends[:, 95:105].max() < bends.quantile(0.999)
    assert clip.samples.roll(441, 1)[:, :882].std() > 0.5 * clip.samples.std()
    longer = score_audio.edit(file, None, score_audio.Extend(0.5), **small)
    assert ["end of a loop" in " ".join(each.remarks) for each in (varied, longer)] == [False, True]
    ixml = dict(read_audio(longer.best.export(tmp_path)).origin.chunks)[b"iXML"]
    assert b"<isLoop>false" in ixml and b"<loudness>" not in ixml


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loop": True, "seconds": 121}, "from 0.5 to 120 s"),
        ({"one_shot": True, "seconds": 0.04}, "from 0.05 to 10 s"),
        ({"loop": True, "one_shot": True}, "not for both"),
        ({"stereo": True}, "Only a loop"),
    ],
)
def test_what_cannot_be_made_is_refused_before_any_model_is_loaded(options, message):
    with pytest.raises(ScoreError, match=message):
        score_audio.generate("rain", model="no such model", **options)
    with pytest.raises(ScoreError, match="plain sound"):
        shaped(gaussian(), Bed())
