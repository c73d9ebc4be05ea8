"""The mini models have learned enough to show that search works."""

import statistics

from support.toys import RUNTIME

from score_audio import mini
from score_audio.audio import read_audio
from score_audio.composite import composite, single, standardize
from score_audio.ezaudio.source import describe
from score_audio.loudness import as_output
from score_audio.search import search
from score_audio.settings import Plan
from score_audio.sound import Sound

# ESC-10's folders, in the order of the prompts.
FOLDERS = [
    "dog_bark",
    "rain",
    "sea_waves",
    "baby_cry",
    "clock_tick",
    "person_sneeze",
    "helicopter",
    "chainsaw",
    "rooster",
    "fire_crackling",
]
FLOOR = 0.7  # catches a broken model, where chance is 0.1; docs/models.md has the figures


def recognised(clap, clip):
    scores = [score["clap"] for score in clap.score([clip] * 10, mini.PROMPTS)]
    return mini.PROMPTS[scores.index(max(scores))]


def test_the_winner_beats_the_average_take_on_both_scores(mini_model, mini_clap, audiobox):
    reward = composite(standardize(single(mini_clap)), standardize(single(audiobox, "pq")), 0.5)
    gains, hits = {"clap": [], "pq": []}, []
    for prompt in mini.PROMPTS:
        sound = Sound(describe(mini_model, prompt, mini_model.defaults), RUNTIME)
        takes = search(sound, reward, Plan("best-of-n", 6))
        hits += [recognised(mini_clap, takes.audio(take)) == prompt for take in takes.usable]
        for axis, gain in gains.items():
            average = statistics.mean(take.scores[axis] for take in takes.usable)
            gain.append(takes.best.scores[axis] - average)
    for axis, gain in gains.items():
        print(f"{axis}: {statistics.mean(gain):+.3f} ± {statistics.stdev(gain) / 10**0.5:.3f}")
        assert statistics.mean(gain) > 0
    print(f"recognised {sum(hits)} of {len(hits)} takes")
    assert statistics.mean(hits) >= FLOOR


def test_mini_clap_recognises_the_fold_that_it_never_heard(mini_clap, shared_data):
    hits = [
        recognised(mini_clap, as_output(read_audio(file), matched=True)) == prompt
        for folder, prompt in zip(FOLDERS, mini.PROMPTS, strict=True)
        for file in (shared_data / "esc10" / folder).glob("4-*")
    ]
    print(f"recognised {sum(hits)} of {len(hits)} recordings")
    assert len(hits) == 80
    assert statistics.mean(hits) >= FLOOR


def test_the_weights_stay_small():
    assert sum(file.stat().st_size for file in [mini.GENERATOR, *mini.CLAP.iterdir()]) < 20e6
