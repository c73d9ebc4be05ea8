"""Edit Sound on the mini model, which was trained to inpaint."""

import struct
from dataclasses import replace

import numpy as np
import pytest
import scipy.signal
import soundfile
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support.toys import RUNTIME, FormulaJudge, editing, noise, tone, with_texts
from wavinfo import WavInfoReader

import score_audio
from score_audio.audio.clip import Clip
from score_audio.audio.fades import crossfade
from score_audio.audio.reading import read_audio
from score_audio.diffusion.noise import keyed_noise
from score_audio.diffusion.recipe import SourceName
from score_audio.editing.blend import Spread, TopBand
from score_audio.errors import ScoreError
from score_audio.export.writer import export
from score_audio.ezaudio.model import load_ezaudio
from score_audio.ezaudio.source import describe
from score_audio.rewards.composite import single
from score_audio.search.driver import search
from score_audio.search.rendering import Renderer
from score_audio.settings import Delivery, Extend, Loop, Plan, Replace, Sampling, Vary
from score_audio.takes.picks import take_name
from score_audio.takes.take import TakeId
from score_audio.takes.variations import sketch

pytestmark = pytest.mark.edit

FIRST = TakeId(0, 0)
ONE_NAME = SourceName("one name, so one noise", "")
ANY_REWARD = single(FormulaJudge("x", lambda x: x.std()))


@pytest.fixture(scope="module")
def rain(mini_model):
    sampling = Sampling(seconds=2, steps=4, guidance=3)
    texts = describe(mini_model, "rain falling", sampling).generator.encoded()

    def sound(**changes):
        return with_texts(mini_model, texts, replace(sampling, **changes), "rain falling")

    return sound


def made(sound, recording, edit, take=FIRST):
    edited = editing(sound, recording, edit, ONE_NAME)
    return edited.sound.finish.deliver(edited.clip(take), matched=True)


def hole_of(edit):
    region = edit.sound.finish.region
    return slice(region.hole.start - region.window.start, region.hole.stop - region.window.start)


def changed_seconds(before, after):
    differs = (before.samples != after.samples[:, : before.samples.shape[1]]).any(0).nonzero()
    return float(differs[0] / before.sample_rate), float((differs[-1] + 1) / before.sample_rate)


def decibels(samples):
    return float(10 * samples.square().mean().log10())


def test_replacing_2_to_3_s_of_48_khz_stereo_leaves_the_rest_bit_for_bit(rain):
    recording = noise(25, channels=2).scaled(0.05)
    untouched = recording.samples.clone()
    result = made(rain(), recording, Replace(2, 3))
    assert (result.samples.shape, result.sample_rate) == (untouched.shape, 48_000)
    assert changed_seconds(recording, result) == pytest.approx((1.97, 3.03), abs=1e-3)
    old, new = (clip.samples[:, 96_000:144_000].flatten() for clip in (recording, result))
    assert abs(torch.cosine_similarity(old, new, 0)) < 0.1
    assert torch.equal(recording.samples, untouched)


@settings(max_examples=20)
@given(
    st.sampled_from([8000, 22_050, 24_000, 44_101, 96_000]),
    st.integers(1, 3),
    st.floats(0.02, 3),
    st.floats(0, 0.9),
    st.floats(0.06, 1),
)
def test_any_region_of_any_recording_changes_only_that_region(
    rain, rate, channels, seconds, where, share
):
    recording = noise(seconds, rate, channels=channels)
    start = where * (recording.seconds - 0.002)
    end = start + min(1.5, max(0.0011, share * (recording.seconds - start)))
    result = made(rain(steps=1), recording, Replace(start, end))
    first, last = changed_seconds(recording, result)
    assert start - 0.031 <= first <= start + 0.001
    assert end - 0.001 <= last <= end + 0.031
    assert result.samples.shape == recording.samples.shape
    assert result.peak <= 1


@pytest.mark.parametrize(
    ("subtype", "encoding"),
    [("PCM_16", "wav16"), ("PCM_16", "flac16"), ("PCM_24", "wav24"), ("FLOAT", "wav32f")],
)
def test_an_exported_edit_keeps_a_full_scale_sources_samples(rain, tmp_path, subtype, encoding):
    loud = noise(2, 44_100, channels=2)
    soundfile.write(tmp_path / "source.wav", (loud.samples / loud.peak).T, 44_100, subtype)
    recording = read_audio(tmp_path / "source.wav")
    takes = search(editing(rain(), recording, Replace(0.5, 1)), ANY_REWARD, Plan("naive"))
    (file,) = export(takes, [takes.best], tmp_path, Delivery(encoding, None))
    assert changed_seconds(recording, read_audio(file)) == pytest.approx((0.47, 1.03), abs=1e-3)


def test_the_judges_hear_the_edit_in_its_surroundings(rain):
    heard = []
    judge = FormulaJudge("x", lambda x: heard.append(x) or x.std())
    recording = tone(1000, seconds=30, rate=8000)
    search(editing(rain(), recording, Replace(20, 21)), single(judge), Plan("naive", matched=False))
    (window,) = heard
    around = 10 * recording.samples[0, 156_000:172_000]
    assert torch.equal(window[:3700], around[:3700])
    assert torch.equal(window[-3700:], around[-3700:])
    assert not torch.allclose(window[4000:12_000], around[4000:12_000], atol=1)


def test_the_patch_follows_the_level_of_the_recording(rain):
    recording = noise(2)
    loud, quiet = (made(rain(), recording.scaled(gain), Replace(0.8, 1.2)) for gain in (0.5, 0.05))
    assert decibels(loud.samples[:, 40_000:55_000]) == pytest.approx(
        decibels(quiet.samples[:, 40_000:55_000]) + 20, abs=0.1
    )


def test_the_model_continues_what_it_hears(rain):
    """With the prompt fixed, a dull recording gets duller new audio before any shaping."""

    def brightness(kind):
        filter_ = scipy.signal.butter(2, 1000, kind, fs=24_000)
        samples = scipy.signal.lfilter(*filter_, noise(2, 24_000, seed=4).samples)
        edited = editing(
            rain(steps=10), Clip(torch.tensor(samples).float(), 24_000), Replace(0.9, 1.1)
        )
        inside = rain().source.decode(edited.latent(FIRST)[None])[0, 0, 21_600:26_400]
        return decibels(inside.diff()) - decibels(inside)

    assert brightness("lowpass") < brightness("highpass") - 3


@pytest.mark.parametrize(
    ("edit", "at", "seconds"),
    [
        (Replace(1.2, 1.8), 1.5, 0.0005),
        (Replace(1.2, 1.8), 1.3, 0.3),
        (Replace(1.2, 1.8), 2.2, 0.0005),
        (Replace(1.2, 1.8), 4.5, 0.3),
        (Extend(1), 0.5, 0.3),
        (Loop(1), 2.5, 0.3),
    ],
)
def test_a_click_or_a_bang_does_not_make_the_patch_in_a_quiet_recording_loud(
    rain, edit, at, seconds
):
    quiet = Clip(0.008 * keyed_noise((1, 120_000), ""), 24_000)
    flawed, bang = Clip(quiet.samples.clone(), 24_000), tone(4000, seconds, 24_000, 0.9).samples
    flawed.samples[:, round(at * 24_000) :][:, : bang.shape[1]] = bang
    edits = [editing(rain(), clip, edit, ONE_NAME) for clip in (quiet, flawed)]
    wanted, found = (decibels(e.clip(FIRST).samples[:, hole_of(e)]) for e in edits)
    assert found == pytest.approx(wanted, abs=0.5)


def test_a_flaw_in_the_region_and_a_dc_offset_change_nothing(rain):
    clean = noise(2, channels=2)
    flawed = Clip(clean.samples + 0.1, 48_000)
    flawed.samples[:, 38_400:57_600] = flawed.samples[:, 38_400:57_600].flip(1)
    patch, other = (made(rain(), clip, Replace(0.8, 1.2)).samples for clip in (clean, flawed))
    torch.testing.assert_close(other - 0.1, patch, atol=0.01, rtol=0)


def test_extending_goes_past_10_s_and_keeps_the_source(rain):
    recording = noise(9.5, 44_100, channels=2)
    result = made(rain(), recording, Extend(1.25))
    assert result.samples.shape == (2, 474_075)
    assert changed_seconds(recording, result)[0] == pytest.approx(9.47, abs=1e-3)
    assert decibels(result.samples[:, -11_025:]) > decibels(recording.samples[:, -33_000:]) - 20


@pytest.mark.parametrize("seconds", [2, 12])
def test_a_loop_played_three_times_has_no_click_and_no_level_step(rain, seconds):
    """A hum that is cut at its peak, and 12 dB louder at its end than at its start."""
    rumble = scipy.signal.lfilter(
        *scipy.signal.butter(4, 0.05), keyed_noise([48_000 * seconds], "")
    )
    hum = tone(100 + 0.25 / seconds, seconds).samples[0] + torch.tensor(rumble).float()
    recording = Clip((hum * torch.logspace(-1.1, -0.5, len(hum)))[None], 48_000)

    def click_and_step(clip):
        played, join = clip.samples[0].repeat(3), 2 * clip.samples.shape[1]
        jumps = played.diff().abs()
        click = jumps[join - 24 : join + 24].max() / jumps[join - 4800 : join + 4800].quantile(0.99)
        return click, abs(decibels(played[join - 4800 : join]) - decibels(played[join:][:4800]))

    click, step = click_and_step(recording)
    assert (click > 5, step > 10) == (True, True)
    result = made(rain(steps=20), recording, Loop(1))
    click, step = click_and_step(result)
    assert (click < 1.5, step < 4) == (True, True), (click, step)
    assert torch.equal(result.samples[:, 24_000:-24_000], recording.samples[:, 24_000:-24_000])


def test_a_loop_is_exported_with_its_points_and_stays_seamless_at_another_rate(rain, tmp_path):
    takes = search(editing(rain(), noise(2, 44_100), Loop(0.5)), ANY_REWARD, Plan("naive"))
    (file,) = export(takes, [takes.best], tmp_path, Delivery(sample_rate=48_000))
    (loop,) = WavInfoReader(file).smpl.sample_loops
    assert (loop.start, loop.end, loop.loop_type, loop.repetition_count) == (0, 95_999, 0, 0)
    assert struct.unpack_from("<I", file.read_bytes(), 4)[0] == file.stat().st_size - 8
    assert takes.media.preview(takes.best).loops
    with pytest.raises(ScoreError, match="loop points"):
        list(export(takes, [takes.best], tmp_path, Delivery("flac24")))

    cosine = replace(tone(100, 1, 44_100), loops=True)
    cosine = replace(cosine, samples=cosine.samples.roll(-110, 1))
    assert cosine.resampled(48_000).samples[0].repeat(2).diff(2).abs().max() < 1e-4


def test_a_weak_variation_resembles_its_source_and_a_full_one_is_a_new_take(mini_model):
    sound = Renderer(describe(mini_model, "a dog barking", mini_model.defaults), RUNTIME)
    take = sound.clip(TakeId(5, 0))

    def distance(clip):
        return float(torch.dist(sketch(clip), sketch(take)))

    weak, middling, full = (made(sound, take, Vary(strength)) for strength in (0.1, 0.6, 1))
    assert 0 < 2 * distance(weak) < distance(full)
    assert distance(weak) < distance(middling) < distance(full)
    same_seed = editing(sound, take, Vary(1)).clip(TakeId(5, 0))
    assert distance(same_seed) > 2 * distance(weak)
    refined = search(editing(sound, take, Vary(0.3)), ANY_REWARD, Plan("refine", 6))
    assert [found.round for found in refined.ranked] == [0] * 6  # children would drift away


@pytest.mark.parametrize("seconds", [0.2, 3.375, 10])
def test_a_variation_is_as_long_as_its_source(rain, seconds):
    assert made(rain(steps=2), noise(seconds, channels=2), Vary()).seconds == seconds


@pytest.mark.parametrize("method", ["best-of-n", "evosearch", "refine"])
@pytest.mark.parametrize("edit", [Replace(0.2, 0.4), Vary(0.8)], ids=lambda edit: edit.mode)
def test_every_method_searches_an_edit_whose_winner_replays(rain, method, edit, tmp_path):
    soundfile.write(tmp_path / "source.wav", noise(0.6, 24_000).samples.T, 24_000)
    sound = editing(rain(steps=6), read_audio(tmp_path / "source.wav"), edit)
    takes = search(sound, ANY_REWARD, Plan(method, 5))
    assert len({take.reward for take in takes.usable}) == len(takes.ranked) >= 5
    last = max(takes.usable, key=lambda take: take.number)
    (file,) = export(takes, [last], tmp_path, Delivery("wav32f", None))
    for wrong in (None, file):
        with pytest.raises(ScoreError, match="--source"):
            score_audio.replay(file, tmp_path, source=wrong)
    again = score_audio.replay(file, tmp_path, source=tmp_path / "source.wav")
    torch.testing.assert_close(
        read_audio(again).samples, read_audio(file).samples, atol=2e-3, rtol=0
    )


def test_an_edit_of_a_take_says_that_it_replays_only_in_its_workflow(rain, tmp_path):
    first = search(rain(), ANY_REWARD, Plan("naive"))
    sound = editing(rain(), first.audio(first.best), Vary(), take_name(first, first.best))
    takes = search(sound, ANY_REWARD, Plan("naive"))
    (file,) = export(takes, [takes.best], tmp_path, Delivery())
    with pytest.raises(ScoreError, match="only its workflow"):
        score_audio.replay(file, tmp_path)


@pytest.mark.download
def test_settings_left_to_the_model_are_those_that_it_edits_with(checkpoint):
    model = load_ezaudio(checkpoint("tiny"), RUNTIME)

    def settings_of(asked, edit):
        sound = Renderer(describe(model, "rain", asked), RUNTIME)
        sampling = (editing(sound, noise(), edit) if edit else sound).sound.recipe.sampling
        return sampling.guidance, sampling.rescale

    assert settings_of({}, None) == settings_of({}, Vary()) == (5, 0.75)
    assert settings_of({}, Loop(0.2)) == (3.5, 0)
    assert settings_of({"guidance": 2}, Loop(0.2)) == (2, 0)
    assert settings_of(Sampling(), Loop(0.2)) == (5, 0.75)


@pytest.mark.download
def test_known_frames_are_a_repeatable_sample_of_the_vaes_posterior(checkpoint):
    prompted = describe(load_ezaudio(checkpoint("tiny"), RUNTIME), "rain", {}).generator
    clip = noise(1, 24_000)
    mean, scale = prompted.model.codec.module.encoder(clip.samples[None]).chunk(2, 1)
    known, again = (prompted.around(clip, 0.4, 0.5).advance.__self__.known.latent for _ in range(2))
    z = (known - mean) / (torch.nn.functional.softplus(scale) + 1e-4)
    assert (float(z.mean()), float(z.std())) == pytest.approx((0, 1), abs=0.05)
    assert known.equal(again)


def test_the_same_edit_of_the_same_audio_keeps_its_takes(rain):
    first = editing(rain(), noise(), Vary(0.5))
    same, other = (editing(rain(), noise(seed=seed), Vary(0.5)).sound.recipe for seed in (0, 1))
    assert same.shelf(0) == first.sound.recipe.shelf(0) != other.shelf(0)
    with pytest.raises(ScoreError, match="already an edit"):
        editing(first, noise(), Vary())


@pytest.mark.parametrize(
    ("recording", "edit", "message"),
    [
        (noise(3), lambda: Replace(2.5, 3.5), r"outside the source audio, which is 3\.000 s"),
        (noise(3), lambda: Replace(2, 1), "end at least"),
        (noise(3), lambda: Replace(-1, 1), "from 0 to 600"),
        (noise(3), lambda: Replace(0, 2), r"seconds to 2\.5 or more"),
        (noise(3), lambda: Extend(20), r"edits of at most 9\.5 s, with the sound's seconds raised"),
        (noise(3), lambda: Replace(1, 2, channels="2"), "no channel .2.. Choose from 1 FC"),
        (noise(3), lambda: Replace(1, 2, True, -20), "not for both"),
        (noise(1), lambda: Loop(1), "more than half"),
        (noise(20), Vary, "at most 10 s"),
        (noise(1), lambda: Vary(np.nan), "from 0 to 1"),
        (Clip(torch.zeros(2, 0), 48_000), Loop, "empty"),
        (tone(peak=0), Vary, "silent"),
        (Clip(tone().samples * torch.tensor([[1], [-1]]), 48_000), Vary, "Invert one channel"),
        (tone(peak=np.nan), Extend, "not numbers"),
        (tone(seconds=600, rate=4000), lambda: Extend(1), "extended audio is too long"),
    ],
)
def test_mistakes_get_messages(rain, recording, edit, message):
    with pytest.raises(ScoreError, match=message):
        editing(rain(), recording, edit())


@pytest.mark.parametrize("mix", [[[1, 0], [1, 0]], [[1, 0], [0, 0]], [[1, 0], [0.3, 0.6]]])
def test_a_patch_takes_on_the_stereo_image(mix):
    recording = Clip(torch.tensor(mix).float() @ noise(channels=2).samples, 48_000)
    spread = Spread([recording.samples], 48_000)
    widened = spread.widened(noise(seed=1), spread.shares)
    found, wanted = (x.cov() / x.cov().trace() for x in (widened, recording.samples))
    torch.testing.assert_close(found, wanted, atol=0.03, rtol=0)


def test_a_patch_gets_the_recordings_top_octave_and_no_more():
    def top(clip):
        spectrum = torch.fft.rfft(clip.samples[0]).abs()
        return decibels(spectrum[13_000:]) - decibels(spectrum[:10_000])

    bright, dull = noise(), noise(seed=1).resampled(24_000).resampled(48_000)
    assert top(TopBand(bright, 24_000).added_to(dull.scaled(0.5))) == pytest.approx(0, abs=2)
    assert top(TopBand(dull, 24_000).added_to(dull)) < -30


@pytest.mark.parametrize("likeness", [0, 0.5, 1])
def test_a_crossfade_keeps_its_level(likeness):
    old, other = torch.randn(2, 1, 90_000, generator=torch.Generator().manual_seed(0))
    new = likeness * old + (1 - likeness**2) ** 0.5 * other
    middle = crossfade(old, new, torch.linspace(0, 1, 90_000))[:, 30_000:60_000]
    assert decibels(middle) == pytest.approx(0, abs=0.15)
