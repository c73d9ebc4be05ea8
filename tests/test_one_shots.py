"""One-shots, on made-up takes whose sounds start and end where the test put them."""

from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.toys import RUNTIME, FormulaJudge, gaussian, noise

from score_audio.audio.clip import Clip
from score_audio.audio.loudness import momentary_loudness
from score_audio.diffusion.noise import keyed_noise
from score_audio.diffusion.source import Finish
from score_audio.editing import shaped
from score_audio.editing.one_shot import OneShotFinish, trimmed
from score_audio.rewards.composite import single
from score_audio.search.driver import search
from score_audio.search.rendering import Renderer
from score_audio.settings import OneShot, Plan
from score_audio.takes import history
from score_audio.takes.variations import variations

RATE = 24_000


def take(*hits, floor=-70, decay=0.2, seconds=3, channels=1):
    """Bursts of noise at (time, dB) that fall 60 dB in `decay` seconds."""
    time = torch.arange(round(seconds * RATE)) / RATE
    level = sum(
        torch.where(time >= at, 10 ** ((db - 60 * (time - at) / decay) / 20), 0) for at, db in hits
    )
    size = channels, len(time)
    return Clip(0.2 * (level + 10 ** (floor / 20)) * keyed_noise(size, "take"), RATE)


def onset(clip):
    sizes = clip.samples.abs().amax(0)
    return int((sizes > sizes.max() / 10).int().argmax()) / clip.sample_rate


@given(
    st.floats(0.005, 2),
    st.floats(-90, -38),
    st.floats(0.05, 1),
    st.floats(0.02, 4),
    st.integers(1, 2),
)
def test_it_starts_at_its_onset_and_ends_where_its_tail_has_died(at, floor, decay, gain, channels):
    whole = take((at, 0), floor=floor, decay=decay, channels=channels)
    shot = trimmed(Clip(gain * whole.samples + 0.01, RATE), 10)
    audible = decay * min(50, -floor - 6) / 60
    assert not shot.is_cut_off
    assert onset(shot) < 0.01
    assert 0.8 * audible < shot.seconds < decay + 0.05
    assert shot.samples[:, [0, -1]].abs().max() == 0
    assert float(shot.samples.norm() / whole.samples.norm()) == pytest.approx(gain, rel=0.3)


@given(st.floats(0.05, 3), st.floats(0, 2.9), st.floats(0.02, 6), st.floats(-80, 0))
def test_it_is_never_longer_than_asked_and_never_has_a_hard_edge(most, at, decay, floor):
    shot = trimmed(take((at, 0), decay=decay, floor=floor), most)
    assert 0.005 < shot.seconds <= most
    assert shot.samples[:, [0, -1]].abs().max() == 0


@pytest.mark.parametrize(
    ("given", "most", "is_cut_off", "seconds"),
    [
        (take((-0.05, 15)), 10, True, 0.17),
        (take((2.95, 0)), 10, True, 0.05),
        (take((1, 0), decay=2), 0.3, True, 0.3),
        (take((1, -99), floor=0), 1, True, 1),
        (take((-0.02, 3), (1.5, 0)), 10, False, 0.17),
        (take((1, -25), (2.95, 0)), 10, True, 0.05),
        (take((0.7, -25), (1, 0)), 10, False, 0.17),
        (take((0.5, 0), (0.8, 0), (1.1, -3)), 10, False, 0.77),
        (take((0.5, -3), (0.8, 0), (1.1, -3)), 0.3, False, 0.17),
        (take((0.5, 0), (2, -3)), 10, False, 0.17),
        (take((1, 0), decay=0.05), 0.05, False, 0.05),
    ],
    ids=[
        "no start",
        "no end",
        "too long",
        "steady",
        "a whole one after half of one",
        "a faint blip is not the sound",
        "nor part of it",
        "three knocks",
        "room for one",
        "a long pause",
        "the shortest",
    ],
)
def test_which_sound_of_a_take_is_kept(given, most, is_cut_off, seconds):
    shot = trimmed(given, most)
    assert (shot.is_cut_off, shot.seconds) == (is_cut_off, pytest.approx(seconds, abs=0.03))


def test_a_brief_and_a_long_one_are_delivered_as_loud():
    shots = (take((1, 0), decay=decay) for decay in (0.15, 0.5))
    levels = [momentary_loudness(OneShotFinish(10).deliver(shot, True)) for shot in shots]
    assert levels[0] == pytest.approx(levels[1], abs=1)


@pytest.mark.parametrize("method", ["best-of-n", "refine"])
def test_the_judges_hear_it_trimmed_and_whole_ones_come_first(method):
    sound, heard = gaussian(size=1), []
    sound.source.sample_rate = RATE
    sound.source.decode = lambda clean: torch.stack(
        [take((0.5 if x < 0.3 else 2.97, 0), decay=0.2 + abs(float(x)) / 20).samples for x in clean]
    )
    sound = shaped(replace(sound, generator=object()), OneShot(1))
    prefers_cut = FormulaJudge("x", lambda x: heard.append(len(x)) or torch.tensor(-1.0 * len(x)))
    renderer = Renderer(sound, RUNTIME)
    takes = search(renderer, single(prefers_cut), Plan(method, 16, matched=False))
    cut = [take.is_cut_off for take in takes.usable]
    assert cut == sorted(cut) and 1 < sum(cut) < len(cut) - 1
    assert takes.usable[-1].reward > takes.best.reward
    assert max(heard) < 0.4 * prefers_cut.sample_rate
    assert not any(take.is_cut_off for take in variations(takes, 16, takes.best))
    parents = {take.id.parent for take in takes.usable} - {None}
    assert not any(take.is_cut_off for take in takes.usable if take.id in parents)
    recalled = history.recall(renderer.store, takes.key)
    assert torch.equal(recalled.audio(recalled.best).samples, takes.audio(takes.best).samples)


def test_a_plain_take_keeps_its_length_without_a_click_and_the_papers_is_untouched():
    plain = Clip(noise().samples + 0.1, 48_000)
    assert torch.equal(Finish().deliver(plain, matched=False).samples, plain.samples)
    edged = Finish().deliver(plain, matched=True).samples
    assert edged.shape == plain.samples.shape
    assert edged[0, [0, 1, -2, -1]].abs().max() < 1e-4
    gains = edged[0, 200:-500] / plain.samples[0, 200:-500]
    assert gains.std() < 1e-5
