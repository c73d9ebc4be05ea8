"""On these beats: typed hits, the timing judge, and takes that are steered."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from support.files import save
from support.toys import RUNTIME, mixed, noise, tone, toy_judges

import score_audio
from score_audio import ScoreError
from score_audio.audio.clip import Clip
from score_audio.audio.guide import Guide, recorded_guide
from score_audio.audio.reading import read_audio
from score_audio.diffusion.noise import keyed_noise
from score_audio.diffusion.solvers import Meter
from score_audio.directions import check_hits
from score_audio.editing.arrange import arranged
from score_audio.editing.steering import steered
from score_audio.export.metadata import read_record
from score_audio.ezaudio.source import describe
from score_audio.rewards.composite import single
from score_audio.rewards.timing import Following
from score_audio.runtime.store import Store
from score_audio.search.driver import search
from score_audio.search.rendering import Renderer
from score_audio.settings import Plan
from score_audio.takes.imported import rank_clips

HITS = (0.4, 1.1, 2.5)
SMALL = {"model": "mini-2", "clap": "mini", "method": "naive"}


def knocks(times, seconds=3.5, rate=44_100, channels=1, floor=1e-4):
    time = torch.arange(round(seconds * rate)) / rate
    level = sum((time >= at) * (-25 * (time - at).clamp(0)).exp() for at in times) + floor
    return Clip(0.2 * level * keyed_noise((channels, len(time)), "knocks"), rate)


def starts(clip):
    """Where the level comes within 12 dB of the loudest, after 100 ms or more under that."""
    power = np.convolve(clip.samples[0].numpy() ** 2, np.ones(clip.sample_rate // 100), "same")
    loud = np.flatnonzero(power > power.max() / 16)
    return list(
        loud[np.diff(loud, prepend=-clip.sample_rate) > clip.sample_rate / 10] / clip.sample_rate
    )


def timing_scores(guide, clips):
    takes = rank_clips(clips, "knocks", single(Following(guide, RUNTIME)), True, Store())
    return [take.scores["timing"] for take in sorted(takes.ranked, key=lambda take: take.number)]


@pytest.mark.parametrize(
    "typed",
    [
        "0.4 1.1 2.5",
        "0.4,1.1,2.5",
        "2.5, .4, 1.1,",
        "0,4; 1,1; 2,5",
        "[0.4 s, 1.1s, 2.5 s]\n",
        "400 ms 1100ms 0:02.5",
        HITS,
    ],
)
def test_hits_are_read_as_people_type_them(typed):
    assert check_hits(typed) == HITS


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("1,5", "one hit or two"),
        ("00:00:01:12", "seconds from the start"),
        ("-1", "from 0"),
        ("nan", "from 0"),
        ("1 1.01", "as one"),
    ],
)
def test_hits_that_cannot_be_meant_are_refused(typed, message):
    with pytest.raises(ScoreError, match=message):
        check_hits(typed)


@pytest.mark.parametrize(
    "guide",
    [Guide(HITS), recorded_guide(knocks(HITS, rate=8000, floor=0.02))],
    ids=["hits", "noisy guide"],
)
def test_the_judge_wants_every_hit_on_time_and_nothing_else(guide):
    late, later = ([hit + by for hit in HITS] for by in (0.03, 0.15))
    wrong = [late, HITS[:2], [*HITS, 1.8], later]
    clips = [knocks(HITS), knocks(HITS, rate=96_000, channels=6).scaled(0.02), *map(knocks, wrong)]
    right, quiet, *others, steady = timing_scores(guide, [*clips, tone(seconds=3.5)])
    assert right > 0.8
    assert quiet == pytest.approx(right, abs=0.03)
    assert right - 0.05 > max(others) > others[0] - 0.3 > others[-1]
    assert max(others[-1], steady) < 0.25


def test_a_hit_is_found_late_in_a_long_file_and_one_past_them_all_is_remarked_on():
    clips = [knocks([at], 40, 8000) for at in (31.0, 31.2)]
    on_time, late = timing_scores(Guide((31.0,)), clips)
    assert (on_time > 0.8, late < 0.1) == (True, True)
    takes = rank_clips(clips, "a knock", single(Following(Guide((45,)), RUNTIME)), True, Store())
    assert "lasts the 45.00 s" in takes.remarks[0]


@settings(max_examples=25)
@given(
    st.lists(st.integers(0, 11), min_size=1, max_size=4, unique=True),
    st.sampled_from([[0.0], [3.45], [0.7, 1.0, 2.2]]),
    st.sampled_from([(24_000, 1), (44_100, 2)]),
)
def test_a_takes_sounds_are_moved_onto_any_hits(beats, own, layout):
    hits, take = sorted(0.3 * beat for beat in beats), knocks(own, 3.5, *layout)
    laid = arranged(take, Guide(tuple(hits)))
    assert (laid.samples.shape, laid.peak) == (take.samples.shape, pytest.approx(take.peak))
    assert starts(laid) == pytest.approx(hits, abs=0.025)


def test_a_tick_stays_one_tick_for_each_syllable():
    voice, time = tone(seconds=3.5), torch.arange(168_000) / 48_000
    spoken = sum(((time > at) & (time < at + 0.2)).float() for at in HITS)
    tick = Clip(F.pad(knocks([0], 0.01).samples, (22_050, 132_000)), 44_100)
    laid = arranged(tick, recorded_guide(Clip(voice.samples * spoken, 48_000)))
    assert starts(laid) == pytest.approx(HITS, abs=0.02)
    assert (laid.samples.abs() > laid.peak / 100).sum() < 4 * 441


@pytest.mark.parametrize("take", [noise(3.5), tone(seconds=3.5)], ids=["noise", "tone"])
def test_a_lasting_sound_is_shaped_to_a_swell(take):
    swell = tone(seconds=3, rate=16_000)
    guide = recorded_guide(Clip(swell.samples * torch.linspace(0, 1, 48_000) ** 2, 16_000))
    before, after = timing_scores(guide, [take, arranged(take, guide)])
    assert after > max(0.75, before + 0.2)


@pytest.mark.download
def test_the_barks_of_mini_2_land_on_the_hits_and_replay(tmp_path, monkeypatch):
    takes = score_audio.generate("a dog barking", hits=HITS, **SMALL)
    clip = read_audio(file := takes.best.export(tmp_path))
    assert (clip.seconds, starts(clip)) == (3.5, pytest.approx(HITS, abs=0.04))
    assert read_record(file)["recipe"]["timing"] == {"steer": "arrange", "hits": list(HITS)}
    monkeypatch.setenv("SCORE_AUDIO_STORE", str(tmp_path / "empty"))
    assert read_audio(score_audio.replay(file, tmp_path / "again")).samples.equal(clip.samples)


@pytest.mark.download
def test_a_take_follows_a_recording_and_replays_with_that_one_alone(tmp_path, monkeypatch):
    guide = save(
        tmp_path / "voice.flac", knocks([0.2, 0.9], 1.3, channels=2, floor=0.01).scaled(0.1)
    )
    file = score_audio.generate("rain falling", guide=guide, **SMALL).best.export(tmp_path)
    clip = read_audio(file)
    assert (clip.seconds, starts(clip)) == (1.3, pytest.approx([0.2, 0.9], abs=0.04))
    assert "voice" not in str(read_record(file))
    monkeypatch.setenv("SCORE_AUDIO_STORE", str(tmp_path / "empty"))
    for other in (None, save(tmp_path / "other.wav", knocks([0.2]))):
        with pytest.raises(ScoreError, match="with --guide"):
            score_audio.replay(file, tmp_path, guide=other)
    assert read_audio(score_audio.replay(file, tmp_path, guide=guide)).samples.equal(clip.samples)


def test_a_hit_or_a_guide_outside_the_take_is_refused_before_any_model(tmp_path, mini_model):
    long = save(tmp_path / "long.wav", knocks([1, 11], 12))
    for asked, message in [
        ({"hits": HITS, "seconds": 2}, "hit at 2.5 s is outside the take, which is 2 s"),
        ({"hits": [10]}, "hit at 10 s is outside"),
        ({"guide": long}, "guide runs past the take.*Trim the guide"),
    ]:
        with pytest.raises(ScoreError, match=message):
            score_audio.generate("rain", model="no such model", **asked)
    sound = describe(mini_model, "rain", {})
    assert steered(sound, recorded_guide(knocks([1], 30))).recipe.sampling.seconds < 3
    with pytest.raises(ScoreError, match="for EzAudio-L, not mini"):
        steered(sound, Guide(HITS), "controlnet")


def test_a_steered_take_is_the_same_wherever_it_is_stopped_and_resumed(mini_model):
    sampling = {"seconds": 0.6, "steps": 6, "schedule": "quick"}
    sound = steered(describe(mini_model, "a dog barking", sampling), Guide((0.2,)))
    source, start = sound.source, keyed_noise((1, *sound.source.shape), "start")

    def step_noise(step):
        return keyed_noise(start.shape, str(step))

    whole = source.advance(start, range(sound.steps), step_noise, meter := Meter())
    assert meter.calls == source.cost_from(0)
    for stop in range(1, sound.steps):
        x, clean = source.advance(start, range(stop), step_noise, Meter())
        resumed = source.advance(x, range(stop, sound.steps), step_noise, Meter(), clean)
        assert (resumed.clean - whole.clean).norm() < 0.002 * whole.clean.norm()


@pytest.mark.parametrize("method", ["refine", "evosearch"])
def test_children_keep_the_timing(method, mini_model):
    sampling = {"seconds": 1, "steps": 10}
    sound = steered(describe(mini_model, "rain falling", sampling), guide := Guide((0.5,)))
    reward = mixed([toy_judges()[1], Following(guide, RUNTIME)])
    takes = search(Renderer(sound, RUNTIME), reward, Plan(method, 5))
    assert any(take.round for take in takes.ranked)
    assert min(take.scores["timing"] for take in takes.ranked) > 0.6
