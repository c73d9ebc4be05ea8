"""The mini models sound like their prompts, and show that search works."""

import statistics

import pytest
import torch
from support.recordings import esc10
from support.toys import RUNTIME, clips_of, editing

from score_audio import mini
from score_audio.audio.clip import Clip
from score_audio.audio.loudness import as_output
from score_audio.audio.reading import read_audio
from score_audio.ezaudio.model import load_ezaudio
from score_audio.ezaudio.source import describe
from score_audio.models import MODELS
from score_audio.rewards.composite import composite, single
from score_audio.rewards.hearing import hear
from score_audio.search.driver import search
from score_audio.search.rendering import Renderer
from score_audio.settings import Plan, Replace
from score_audio.takes.take import TakeId, founders


@pytest.fixture(scope="module")
def sounds():
    model = load_ezaudio("mini-2", RUNTIME)
    return {p: Renderer(describe(model, p, model.defaults), RUNTIME) for p in mini.PROMPTS}


def judged(clap, pairs):
    """The mean score of (clip, prompt) pairs, and how many are nearest to their own prompt."""
    words = torch.stack([clap.embed_text(prompt) for prompt in mini.PROMPTS])
    clips, prompts = zip(*pairs, strict=True)
    matches = torch.stack(list(clap.listen(clips, prompts))) @ words.T
    nearest = [mini.PROMPTS[row.argmax()] for row in matches]
    own = zip(matches.tolist(), prompts, strict=True)
    mean = statistics.mean(row[mini.PROMPTS.index(prompt)] for row, prompt in own)
    hits = sum(guess == prompt for guess, prompt in zip(nearest, prompts, strict=True))
    print(f"CLAP {mean:.3f}; recognised {hits} of {len(pairs)}")
    return mean, hits


def test_the_real_clap_recognises_plain_takes(sounds, clap):
    pairs = [
        (hear(clip, matched=True).clip, prompt)
        for seed, (prompt, sound) in enumerate(sounds.items())
        for clip in clips_of(sound, founders(seed, 4)).values()
    ]
    mean, hits = judged(clap, pairs)
    assert (mean >= 0.30, hits >= 32) == (True, True)


def test_the_real_clap_recognises_recordings_with_their_middle_remade(sounds, clap, shared_data):
    pairs = []
    for file, prompt in esc10(shared_data, slice(None, 4), "4-*"):
        whole = read_audio(file)
        frames = 2 * whole.sample_rate
        start = min(max(int(whole.samples.abs().argmax()) - frames // 2, 0), frames * 3 // 2)
        around_peak = Clip(whole.samples[:, start : start + frames], whole.sample_rate)
        edit = editing(sounds[prompt], around_peak, Replace(0.5, 1.5, old_level=True))
        pairs.append((hear(edit.clip(TakeId(0, 0)), matched=True).clip, prompt))
    mean, hits = judged(clap, pairs)
    assert (mean >= 0.30, hits >= 32) == (True, True)


def test_a_winner_beats_the_average_take_even_when_heard_a_little_later(sounds, clap, audiobox):
    """The winner is judged anew, so that luck with the judges does not count."""
    reward, gains = composite(single(clap), single(audiobox), 0.5), []
    for seed, (prompt, sound) in enumerate(sounds.items()):
        takes = search(sound, reward, Plan("best-of-n", 6, seed))
        winner = sound.clip(takes.best.id)
        heard = hear(Clip(winner.samples[:, 170:], winner.sample_rate), True).clip
        for judge in (clap, audiobox):
            axis = judge.axes[0]
            average = statistics.mean(take.scores[axis] for take in takes.usable)
            gains.append(
                (next(judge.score([heard], [prompt]))[axis] - average) / judge.spreads[axis]
            )
    by_clap, by_quality = statistics.mean(gains[::2]), statistics.mean(gains[1::2])
    print(f"in spreads: CLAP {by_clap:+.2f}, PQ {by_quality:+.2f}")
    assert (min(by_clap, by_quality) > 0, (by_clap + by_quality) / 2 > 0.4) == (True, True)


def test_mini_clap_recognises_the_fold_that_it_never_heard(mini_clap, shared_data):
    pairs = [(as_output(read_audio(f), True), p) for f, p in esc10(shared_data, pattern="4-*")]
    assert len(pairs) == 80
    assert judged(mini_clap, pairs)[1] >= 56


def test_the_weights_stay_small():
    sizes = {name: model.file.stat().st_size for name, model in MODELS.items() if model.is_mini}
    assert sizes["mini-2"] <= sizes["mini"]
    assert sizes["mini"] + sum(file.stat().st_size for file in mini.CLAP.iterdir()) < 20e6
