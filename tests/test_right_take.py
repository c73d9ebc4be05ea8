"""The right take wins, with the real CLAP and Audiobox, on real recordings and EzAudio's clips."""

import statistics
from itertools import cycle

import pytest
import soundfile
import torch
from support import twins
from support.recordings import esc10, ezaudio_samples
from support.toys import tone

from score_audio import mini
from score_audio.audio.clip import Clip
from score_audio.audio.reading import read_audio
from score_audio.evaluation import paper
from score_audio.rewards.calibration import calibrate, score_pairs
from score_audio.rewards.composite import Statistics, composite, single, standardize
from score_audio.rewards.hearing import hear
from score_audio.rewards.judge import Brief
from score_audio.rewards.jury import Jury, file_subject
from score_audio.runtime.store import Store
from score_audio.takes.imported import rank_clips, rank_files
from score_audio.takes.ranking import Judged, rank

NOTICEABLE = 0.15  # of a standard deviation among takes of one prompt


@pytest.fixture(scope="module")
def mix(clap, audiobox):
    return lambda alpha=0.5: composite(single(clap), single(audiobox), alpha)


def is_heard_alike(clip, twin):
    """The judges would get the same samples, but for rounding, so they need not be run."""
    one, other = (hear(each, matched=True) for each in (clip, twin))
    return (one.flaws, one.clip.samples.shape) == (
        pytest.approx(other.flaws, abs=1e-3),
        other.clip.samples.shape,
    ) and (one.clip.samples - other.clip.samples).abs().max() < 1e-4


@pytest.fixture(scope="module")
def gains(shared_data, clap, audiobox):
    """What a change does to the α 0.5 reward of each of twelve clips, in the judges' spreads."""
    sides = (standardize(single(j), Statistics(0, j.spreads[j.axes[0]])) for j in (clap, audiobox))
    reward, store = composite(*sides, 0.5), Store()
    pairs = esc10(shared_data, slice(11, 12))[:-1] + ezaudio_samples(shared_data)[2::6]
    clips = [(read_audio(file), prompt) for file, prompt in pairs]
    peaks = cycle([0.1, 0.03])  # a pop does more to a quiet clip
    clips = [(clip.scaled(next(peaks) / clip.peak), prompt) for clip, prompt in clips]

    def gain(clip, twin, prompt):
        if is_heard_alike(clip, twin):
            return 0.0
        ranked = rank_clips([clip, twin], prompt, reward, True, store).ranked
        original, changed = sorted(ranked, key=lambda take: take.number)
        return changed.reward - original.reward

    return lambda change: [gain(clip, change(clip), prompt) for clip, prompt in clips]


@pytest.mark.parametrize("name", twins.INAUDIBLE | twins.BLEMISHES)
def test_a_change_that_nobody_would_prefer_gains_nothing(name, gains):
    found = gains((twins.INAUDIBLE | twins.BLEMISHES)[name])
    print(f"{name}: mean {statistics.mean(found):+.2f}, most {max(found):+.2f}")
    assert len(found) == 12
    assert sum(gain >= NOTICEABLE for gain in found) <= 1
    if name in twins.INAUDIBLE:
        assert max(map(abs, found)) < NOTICEABLE


@pytest.mark.parametrize("name", twins.DAMAGE)
def test_clipping_and_hum_lose(name, gains):
    found = gains(twins.DAMAGE[name])
    print(f"{name}: mean {statistics.mean(found):+.2f}, {sum(g < 0 for g in found)} lose")
    assert sum(gain >= 0 for gain in found) <= 1
    assert statistics.mean(found) < -0.5


@pytest.mark.parametrize("alpha", [0, 0.5])
def test_near_empty_clips_come_last_while_a_real_tick_ranks(shared_data, mix, alpha):
    clock = read_audio(shared_data / "esc10/clock_tick/1-35687-A.ogg")
    rate, loudest = clock.sample_rate, int(clock.samples.abs().argmax())
    tick, click = torch.zeros(2, 1, 5 * rate)
    tick[:, rate : rate + rate // 20] = clock.samples[:, loudest - 100 :][:, : rate // 20]
    click[:, rate] = 1
    rain = read_audio(shared_data / "esc10/rain/1-50060-A.ogg")
    clips = [Clip(0.002 * click, rate), Clip(click, rate), rain, Clip(tick, rate)]
    ranked = rank_clips(clips, "a clock ticking", mix(alpha), True, Store()).ranked
    assert [take.rejection for take in ranked] == [None, None, "only a click", "only a click"]
    assert alpha == 0 or ranked[0].number == 4


def test_a_clean_dog_does_not_win_for_a_helicopter_by_coming_first(shared_data, mix):
    pairs = esc10(shared_data, slice(1))
    files = [pairs[0][0], pairs[6][0]]
    for order in (files, files[::-1]):
        helicopter, dog = rank_files(
            order, "a helicopter flying", mix(), True, Store(), print
        ).ranked
        assert (helicopter.id, dog.weak_match) == (str(files[1]), True)
        assert dog.scores["pq"] > helicopter.scores["pq"]


def test_the_order_of_equal_files_does_not_decide(shared_data, mix, tmp_path):
    rain = read_audio(shared_data / "esc10/rain/1-50060-A.ogg")
    files = [tmp_path / f"{name}.wav" for name in "abc"]
    for file in files:
        soundfile.write(file, rain.samples[0, :44_100], 44_100)
    one, other = (
        rank_files(order, "rain", mix(), True, Store(), print) for order in (files, files[::-1])
    )
    assert [(t.id, t.reward) for t in one.ranked] == [(t.id, t.reward) for t in other.ranked]


def test_it_is_said_when_nothing_matches(mix):
    takes = rank_clips([tone(), tone(880)], "a dog barking", mix(), True, Store())
    assert "none of these" in takes.remarks[0]
    assert not any(take.weak_match for take in takes.ranked)


@pytest.fixture(scope="module")
def library(shared_data, clap, audiobox):
    """For each prompt, the verdicts on 80 recordings. The store has each heard only once."""
    pairs, jury = esc10(shared_data, pattern="4-*"), Jury([clap, audiobox], True, Store())

    def verdicts(prompt):
        found = jury.judge([file_subject(file, Brief(prompt), pytest.fail) for file, _ in pairs])
        for (file, truth), verdict in zip(pairs, found, strict=True):
            yield Judged(f"{truth}/{file.name}", 0, verdict)

    assert len(pairs) == 80
    return {prompt: list(verdicts(prompt)) for prompt in mini.PROMPTS}


@pytest.mark.parametrize("alpha", [0.01, 0.25, 0.5, 0.75, 1])
def test_what_matches_comes_first_in_a_mixed_library(library, mix, alpha):
    right = set_back = 0
    for prompt, verdicts in library.items():
        ranked = rank(verdicts, mix(alpha), sift=True)
        right += sum(take.id.startswith(prompt) for take in ranked[:5])
        set_back += sum(take.id.startswith(prompt) and take.weak_match for take in ranked)
        assert ranked == sorted(ranked, key=lambda take: take.weak_match)
    print(f"α {alpha}: {right} of 50 places; {set_back} of 80 right ones marked")
    assert right >= 49
    assert set_back <= 12


def test_at_alpha_0_a_library_is_ranked_by_quality_alone(library, mix):
    ranked = rank(library["a fire crackling"], mix(0), sift=True)
    assert ranked == sorted(ranked, key=lambda take: -take.reward)
    assert ranked[0].weak_match


def test_as_generated_with_typed_statistics_is_the_papers_equation(shared_data, clap, audiobox):
    judges = clap, audiobox
    sides = (standardize(single(j), paper.ESTIMATED_STATISTICS[j.axes[0]]) for j in judges)
    clips = [read_audio(file) for file, _ in esc10(shared_data, slice(1))[:2]]
    clips[0] = twins.DAMAGE["50 Hz buzz"](clips[0])
    ranked = rank_clips(clips, "rain falling", composite(*sides, 0.1), False, Store()).ranked
    for take in ranked:
        match, quality = (next(j.score([clips[take.number - 1]], ["rain falling"])) for j in judges)
        by_hand = 0.1 * (match["clap"] - 0.686) / 0.125 + 0.9 * (quality["pq"] - 5.67) / 0.67
        assert take.reward == pytest.approx(by_hand, abs=1e-4)
    assert [take.number for take in ranked] == [1, 2]  # the dog, for all that it is no rain


def test_the_paper_workflows_statistics_are_those_of_ezaudios_clips(shared_data, clap, audiobox):
    jury = Jury([clap, audiobox], False, Store())
    scores = score_pairs(ezaudio_samples(shared_data), jury, pytest.fail)
    calibration = calibrate(scores, [clap, audiobox], False)
    assert calibration.clips == 18
    for axis, stated in paper.ESTIMATED_STATISTICS.items():
        measured = calibration.rewards[axis]
        assert (measured.mean, measured.std) == pytest.approx((stated.mean, stated.std), rel=0.01)
