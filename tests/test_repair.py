"""A repair sits at the level of the audio next to it, in each channel, whatever else is near."""

import numpy as np
import pytest
import scipy.signal
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from support.recordings import esc10
from support.toys import RUNTIME, FormulaJudge, editing, noise

from score_audio.audio.clip import Clip
from score_audio.audio.reading import read_audio
from score_audio.diffusion.noise import keyed_noise
from score_audio.errors import ScoreError
from score_audio.ezaudio.model import load_ezaudio
from score_audio.ezaudio.source import describe
from score_audio.rewards.composite import single
from score_audio.search.driver import search
from score_audio.search.rendering import Renderer
from score_audio.settings import Extend, Plan, Replace

pytestmark = pytest.mark.edit

RATE = 24_000
REGION = Replace(2, 2.9)


@pytest.fixture(scope="module")
def repair():
    model = load_ezaudio("mini-2", RUNTIME)
    sound = Renderer(describe(model, "rain falling", {"seconds": 5, "steps": 2}), RUNTIME)

    def made(recording, edit=REGION):
        reward = single(FormulaJudge("x", lambda x: x.std()))
        takes = search(editing(sound, recording, edit), reward, Plan("naive"))
        return takes.audio(takes.best)

    return made


def level(clip, *spans):
    """Each channel's RMS in dBFS over those seconds."""
    rate = clip.sample_rate
    parts = [clip.samples[:, round(start * rate) : round(stop * rate)] for start, stop in spans]
    return (10 * torch.cat(parts, 1).double().square().mean(1).log10()).numpy()


def hiss(size, channels=1, key=""):
    return Clip(size * keyed_noise((channels, 5 * RATE), key), RATE)


def with_bursts(clip, bursts):
    samples, rate = clip.samples.clone(), clip.sample_rate
    for start, seconds in bursts:
        part = samples[:, round(start * rate) :][:, : max(1, round(seconds * rate))]
        part += 0.8 * torch.cos(0.3 * torch.arange(part.shape[1]))
    return Clip(samples, rate)


def filtered(clip, hertz, kind):
    sections = scipy.signal.butter(8, hertz, kind, fs=clip.sample_rate, output="sos")
    samples = torch.from_numpy(scipy.signal.sosfilt(sections, clip.samples)).float()
    return Clip(samples, clip.sample_rate)


@pytest.mark.parametrize("gain", [1, 0.04, 0.005])
@pytest.mark.parametrize("starts", [[2.1], [2.1, 3.1], [0.2, 1.1, 2.1, 2.95, 3.8]])
@pytest.mark.download
def test_sneezes_in_rain(repair, shared_data, gain, starts):
    rain = read_audio(shared_data / "esc10/rain/1-17367-A.ogg")
    sneeze = read_audio(shared_data / "esc10/person_sneeze/1-54505-A.ogg").samples
    sneeze = sneeze[:, int((sneeze.abs() > 0.05).int().argmax()) :][:, :30_000]
    rain = rain.scaled(0.1 * gain / rain.peak)
    samples = rain.samples.clone()
    for start in starts:
        samples[:, round(start * 44_100) :][:, :30_000] += 0.6 * sneeze
    found = level(repair(Clip(samples, 44_100)), (2, 2.9))
    assert found == pytest.approx(level(rain, (1.5, 2), (2.9, 3.4)), abs=1.5)


@pytest.mark.download
def test_steady_recordings_loud_ones_too(repair, shared_data):
    errors = []
    for file, prompt in esc10(shared_data, slice(20, 26)):
        recording = read_audio(file)
        beside = np.array([level(recording, (at, at + 0.25)) for at in (1.5, 1.75, 2.9, 3.15)])
        if np.isfinite(beside).all() and np.ptp(beside) < 3 and "clock" not in prompt:
            wanted = level(recording, (1.5, 2), (2.9, 3.4))
            errors += list(level(repair(recording), (2, 2.9)) - wanted)
    print(f"{len(errors)} repairs: from {min(errors):+.2f} to {max(errors):+.2f} dB")
    assert len(errors) >= 10
    assert max(map(abs, errors)) < 1.5


@settings(max_examples=15)
@given(
    st.floats(-75, -25),
    st.floats(0.02, 1),
    st.lists(st.tuples(st.floats(2.1, 4.9), st.sampled_from([0, 0.003, 0.2, 0.7])), max_size=2),
)
@pytest.mark.download
def test_no_click_or_bang_beside_a_region_of_any_length_moves_it(repair, decibels, seconds, bursts):
    bed = hiss(10 ** (decibels / 20))
    flawed = with_bursts(bed, [(2.001, 0.9 * seconds), *bursts])
    found = level(repair(flawed, Replace(2, 2 + seconds)), (2, 2 + seconds))
    assert found == pytest.approx(decibels, abs=1.5)


@pytest.mark.download
def test_a_patch_is_as_steady_as_its_surroundings_and_follows_their_slope(repair):
    bed = hiss(0.05)
    rising = Clip(bed.samples * torch.logspace(-0.3, 0.3, 5 * RATE), RATE)
    repaired = repair(rising)
    for at in np.arange(2, 2.85, 0.1):
        assert level(repaired, (at, at + 0.1)) == pytest.approx(
            level(rising, (at, at + 0.1)), abs=2
        )


@pytest.mark.download
def test_a_dropout_in_a_short_loud_sound_is_filled_at_that_sounds_level(repair):
    cry = hiss(0.001)
    cry.samples[:, round(2.2 * RATE) : round(2.8 * RATE)] *= 100
    cry.samples[:, round(2.45 * RATE) : round(2.55 * RATE)] = 0
    assert level(repair(cry, Replace(2.45, 2.55)), (2.45, 2.55)) == pytest.approx(-20, abs=1.5)


@pytest.mark.download
def test_a_sound_nearby_in_one_channel_of_six_is_left_out(repair):
    recording = hiss(0.03, 6)
    recording.samples[2, round(3.1 * RATE) : 4 * RATE] *= 2.4
    assert level(repair(recording), (2, 2.9)) == pytest.approx([-30.5] * 6, abs=1.5)


@pytest.mark.download
def test_a_passing_gap_or_a_fade_in_does_not_make_a_hole(repair):
    dipped, faded = hiss(0.03), hiss(0.03)
    dipped.samples[:, round(2.9 * RATE) : round(3.05 * RATE)] *= 0.1
    faded.samples[:, : RATE // 10] *= torch.linspace(0, 1, RATE // 10) ** 2
    assert level(repair(dipped), (2, 2.9)) == pytest.approx(-30.5, abs=1.5)
    assert level(repair(faded, Replace(0.05, 0.5)), (0.05, 0.5)) == pytest.approx(-30.5, abs=1.5)


@pytest.mark.download
def test_a_repair_follows_a_decay(repair):
    tail = Clip(hiss(0.3).samples * torch.logspace(0, -2, 5 * RATE), RATE)
    repaired = repair(tail)
    for span in ((2, 2.2), (2.35, 2.55), (2.7, 2.9)):
        assert level(repaired, span) == pytest.approx(level(tail, span), abs=2)


@pytest.mark.download
def test_an_extension_does_not_take_its_level_from_a_last_bang(repair):
    extended = repair(with_bursts(hiss(0.003), [(4.2, 0.5)]), Extend(2))
    assert level(extended, (5, 7)) == pytest.approx(level(extended, (0, 4)), abs=1.5)


@pytest.mark.download
def test_each_channel_keeps_its_own_band_and_level(repair):
    wide, other = hiss(0.05), hiss(0.01, key="other")
    telephone, low = filtered(other, (300, 3400), "bandpass"), filtered(wide, 100, "low").scaled(20)
    rows = [wide, other, telephone, low, hiss(0), wide.scaled(-0.1)]
    recording = Clip(torch.cat([row.samples for row in rows]), RATE)
    repaired, live = repair(recording), [0, 1, 2, 3, 5]
    wanted = level(recording, (1, 2), (2.9, 3.9))
    assert level(repaired, (2, 2.9))[live] == pytest.approx(wanted[live], abs=1.5)
    assert repaired.samples[4].count_nonzero() == 0
    assert level(filtered(repaired, 400, "high"), (2, 2.9))[3] < wanted[3] - 45
    assert level(filtered(repaired, 6000, "high"), (2, 2.9))[2] < wanted[2] - 35


@pytest.mark.parametrize(
    ("typed", "rows"), [("2", [1]), ("l, Lfe", [0, 3]), ("Rs;FC", [2, 5]), ("all", range(6))]
)
@pytest.mark.download
def test_only_the_channels_that_are_named_change(repair, typed, rows):
    recording = hiss(0.05, 6)
    repaired = repair(recording, Replace(2, 2.9, channels=typed))
    assert (repaired.samples != recording.samples).any(1).nonzero()[:, 0].tolist() == list(rows)


@pytest.mark.parametrize("room_tone", [0, 0.0005])
@pytest.mark.download
def test_a_sound_stands_out_when_that_is_asked_for(repair, room_tone):
    lone = F.pad(noise(0.5, RATE).samples, (round(2.2 * RATE), round(2.3 * RATE)))
    recording = Clip(0.3 * lone + hiss(room_tone).samples, RATE)
    as_before = repair(recording, Replace(2, 2.9, old_level=True))
    assert level(as_before, (2, 2.9)) == pytest.approx(level(recording, (2, 2.9)), abs=0.1)
    asked = repair(recording, Replace(2, 2.9, level=-33))
    assert level(asked, (2, 2.9)) == pytest.approx(-33, abs=0.1)


@pytest.mark.download
def test_on_a_silent_timeline_a_level_must_be_given(repair):
    placed = repair(hiss(0, 6), Replace(2, 2.9, level=-30))
    assert level(placed, (2, 2.9)) == pytest.approx([-30, -30, -30, -np.inf, -30, -30], abs=0.1)
    assert repair(hiss(0), Replace(2, 2.9, level=-1)).peak == pytest.approx(0.99)
    lone = with_bursts(hiss(0), [(2.2, 0.5)])
    with pytest.raises(ScoreError, match=r"beside the region is silent.*level in dB"):
        repair(lone)
    with pytest.raises(ScoreError, match="no old level"):
        repair(lone, Replace(0.5, 1, old_level=True))
