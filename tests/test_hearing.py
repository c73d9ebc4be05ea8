"""What the judges are given, and the flaws that are measured for them."""

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from support import twins
from support.toys import noise, tone

from score_audio.audio.clip import Clip
from score_audio.audio.loudness import loudness
from score_audio.export.mastering import dithered
from score_audio.rewards.flaws import unwanted
from score_audio.rewards.hearing import hear

RATE = 16_000


def click(height, count=1, hiss=0.0):
    samples = hiss * torch.randn(1, 3 * RATE, generator=torch.Generator().manual_seed(0))
    samples[0, 1000 : 1000 + 4000 * count : 4000] = height
    return Clip(samples, RATE)


def knock(peak, decay_seconds):
    ring = tone(900, 0.3, RATE, peak).samples
    decay = (-torch.arange(ring.shape[1]) / (decay_seconds * RATE)).exp()
    return Clip(F.pad(ring * decay, (RATE, 3 * RATE)), RATE)


@given(
    st.integers(0, 99),
    st.floats(0.1, 3),
    st.lists(st.sampled_from(sorted(twins.INAUDIBLE)), min_size=1, max_size=3, unique=True),
)
def test_inaudible_changes_reach_no_judge_alone_or_together(seed, seconds, names):
    clip = twin = noise(seconds, RATE, seed)
    for name in names:
        twin = twins.INAUDIBLE[name](twin)
    original, changed = hear(clip, True), hear(twin, True)
    torch.testing.assert_close(changed.clip.samples, original.clip.samples, atol=1e-3, rtol=0)
    assert changed.flaws == original.flaws == {}


@pytest.mark.parametrize("name", ["pop", "five pops", "thump"])
@pytest.mark.parametrize("peak", [0.003, 0.1])
def test_a_pop_does_not_make_the_rest_quieter(name, peak):
    clip = noise(4, RATE)
    clip = clip.scaled(peak / clip.peak)
    clean, popped = (hear(c, True) for c in (clip, twins.BLEMISHES[name](clip)))
    assert loudness(clean.clip) == pytest.approx(-23, abs=0.05)
    levels = [float(heard.clip.samples[0, :RATE].std()) for heard in (clean, popped)]
    assert levels[1] == pytest.approx(levels[0], rel=0.1 if name == "thump" else 0.05)
    assert list(popped.flaws) == ["pop"]


def test_long_pauses_are_shortened_and_a_pop_does_not_end_a_silence():
    burst = tone(300, 1.5, RATE).samples
    samples = torch.cat([burst, torch.zeros(1, 6 * RATE), burst, torch.zeros(1, 5 * RATE)], 1)
    samples[0, -RATE] = 0.9
    assert hear(Clip(samples, RATE), True).clip.seconds == pytest.approx(4, abs=0.01)


@pytest.mark.parametrize("name", ["DC", "anti-phase", "quieter"])
def test_a_high_rate_is_brought_down_first(name):
    clip = noise(2.5, 96_000)
    original, changed = hear(clip, True).clip, hear(twins.INAUDIBLE[name](clip), True).clip
    assert original.sample_rate == 48_000
    torch.testing.assert_close(changed.samples, original.samples, atol=1e-3, rtol=0)


def test_as_generated_is_heard_untouched():
    clip = twins.BLEMISHES["pop"](twins.INAUDIBLE["silence before"](noise()))
    heard = hear(clip, matched=False)
    assert (heard.clip.samples.equal(clip.samples), heard.flaws) == (True, {})


@pytest.mark.parametrize("matched", [True, False])
@pytest.mark.parametrize(
    ("clip", "rejection"),
    [
        (click(0.002), "only a click"),
        (click(0.99, count=8), "only a click"),
        (click(0.02, hiss=1e-4), "only a click"),
        (click(0.99).resampled(44_100), "only a click"),
        (Clip(torch.full((2, RATE), 0.3), RATE), "silent"),
        (Clip(torch.ones(1, 1), RATE), "silent"),
        (Clip(F.pad(torch.full((1, 800), 0.5), (RATE, RATE)), RATE), "only a click"),
        (knock(0.9, 0.002), None),
        (knock(0.003, 0.02), None),
        (Clip(tone(30, rate=RATE).samples.sign(), RATE), None),
        (tone(2000, 0.005), None),
    ],
)
def test_what_is_too_empty_to_judge(clip, rejection, matched):
    assert hear(clip, matched).rejection == rejection


@given(st.integers(1, 400), st.integers(1, 8), st.integers(0, 99), st.floats(0, 1))
def test_any_scrap_is_rejected_or_heard_as_finite_audio(frames, channels, seed, density):
    generator = torch.Generator().manual_seed(seed)
    samples = torch.randn(channels, frames, generator=generator).round()
    samples *= torch.rand(frames, generator=generator) < density
    heard = hear(Clip(samples, 4000), True)
    assert heard.rejection or 0 < heard.clip.peak <= 1


@pytest.mark.parametrize(
    ("name", "flaw"), [("clipping", "clipping"), ("50 Hz buzz", "hum"), ("60 Hz hum", "hum")]
)
def test_damage_is_named_in_any_layout_and_padding(name, flaw):
    damaged = twins.DAMAGE[name](noise(3, RATE))
    for change in twins.INAUDIBLE.values():
        assert list(hear(change(damaged), True).flaws) == [flaw]


def test_clipping_is_found_under_dither():
    clipped = twins.DAMAGE["clipping"](noise(3, RATE)).samples * 0.1
    assert list(hear(Clip(next(dithered([clipped], 16)), RATE), True).flaws) == ["clipping"]


def test_low_notes_are_neither_hum_nor_clipping():
    for hertz in (41, 55, 110, 440):
        sixteen_bits = (tone(hertz, 3, peak=0.05).samples * 32768).round() / 32768
        assert hear(Clip(sixteen_bits, 48_000), True).flaws == {}


def test_a_flaw_that_the_prompt_asks_for_is_none():
    flaws = {"hum": 2, "clipping": 1}
    assert unwanted(flaws, "A fridge humming") == {"clipping": 1}
    assert unwanted(flaws, "a human thumps the table") == flaws
