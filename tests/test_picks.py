"""Picks, variations, previews and imported audio."""

import weakref

import pytest
import soundfile
import torch
from support.toys import FormulaJudge, mixed, noise, tone, toy_judges, toy_sound

from score_audio import imported
from score_audio.composite import single
from score_audio.errors import ScoreError
from score_audio.imported import find_files, rank_clips, rank_files
from score_audio.jury import Jury
from score_audio.loudness import loudness
from score_audio.picks import Pick, key_of, with_pick, with_variations
from score_audio.previews import Previews
from score_audio.reading import read_audio
from score_audio.search import search
from score_audio.settings import Plan

EVOSEARCH = Plan("evosearch", matched=False)


def by_level():
    return single(FormulaJudge("level", lambda x: x.abs().max()))


def test_a_pick_survives_a_search_that_does_not_make_it_again():
    sound, judges = toy_sound(), toy_judges()
    before, after = (search(sound, mixed(judges, alpha), EVOSEARCH) for alpha in (0, 1))
    lost = next(take for take in before.ranked if take.id not in {t.id for t in after.ranked})
    kept = with_pick(after, Pick(str(lost.id), key_of(before)))
    assert torch.equal(kept.audio(kept.chosen).samples, before.audio(lost).samples)
    assert (kept.nfe, kept.nfe_done) == (after.nfe, after.nfe_done)
    assert [t.reward for t in kept.ranked if t is not kept.picked] == [
        t.reward for t in after.ranked
    ]


def test_a_pick_is_dropped_when_its_name_would_mean_another_sound():
    reward = mixed(toy_judges())
    pick = Pick("0:2", key_of(search(toy_sound(), reward, Plan("best-of-n"))))
    reworded = toy_sound()
    reworded.source.prompt = "another toy"
    assert with_pick(search(toy_sound(), reward, Plan(budget=2)), pick).picked
    for sound, plan in [
        (reworded, Plan("best-of-n")),
        (toy_sound(steps=10), Plan("best-of-n")),
        (toy_sound(), Plan("best-of-n", seed=1)),
    ]:
        assert with_pick(search(sound, reward, plan), pick).picked is None


def test_a_pick_of_imported_audio_follows_the_clip_not_its_position():
    clips = [tone(hertz) for hertz in (200, 400, 800)]
    first = rank_clips(clips, "a tone", by_level(), True, Jury())
    pick = Pick(next(take.id for take in first.ranked if take.number == 1), key_of(first))
    shuffled = with_pick(rank_clips(clips[::-1], "a tone", by_level(), True, Jury()), pick)
    assert shuffled.audio(shuffled.chosen).samples is clips[0].samples
    assert with_pick(rank_clips(clips[1:], "a tone", by_level(), True, Jury()), pick).picked is None


def test_variations_are_good_takes_that_differ():
    hertz = [440, 441, 442, 3000, 100, 443, 7000, 1500, 50, 5000]  # from the loudest down
    clips = [tone(pitch, peak=0.9 - 0.05 * place) for place, pitch in enumerate(hertz)]
    reward = by_level()
    reward.terms[0].judge.sample_rate = 48_000
    takes = with_variations(rank_clips(clips, "a tone", reward, False, Jury()), 3)
    chosen = [hertz[take.number - 1] for take in takes.variations]
    assert (chosen[0], set(chosen[1:])) == (440, {3000, 100})
    assert len(with_variations(takes, 32).variations) == 10


def test_previews_share_one_loudness_and_do_not_pile_up(tmp_path):
    previews = Previews(tmp_path, max_bytes=100_000)
    for run in range(8):
        clips = [
            tone(300 + run, peak=0.01),
            tone(900 + run, peak=1.8, rate=96_000, channels=4),
            noise(seed=run),
        ]
        takes = rank_clips([*clips, tone(peak=0)], "a tone", by_level(), False, Jury())
        shown = [preview for _, preview in previews.of(takes)]
        assert [loudness(read_audio(p.path)) for p in shown] == pytest.approx([-23] * 3, abs=0.1)
        assert sum(file.stat().st_size for file in tmp_path.iterdir()) <= 100_000 + sum(
            p.size for p in shown
        )


def test_known_clips_are_not_scored_again():
    jury, judges, clips = Jury(), toy_judges(), [noise(), noise(), noise(seed=1)]
    assert len(rank_clips(clips, "noise", mixed(judges, 0.2), True, jury).ranked) == 3
    rank_clips([*clips, noise(seed=2)], "noise", mixed(judges, 0.8), True, jury)
    assert judges[0].scored == 4
    rank_clips(clips, "other noise", mixed(judges), True, jury)
    assert judges[0].scored == 7


def test_memory_is_flat_over_2000_files(tmp_path, monkeypatch):
    soundfile.write(tmp_path / "0.wav", noise(10, 8000).samples.T, 8000)
    for number in range(1, 2000):
        (tmp_path / f"{number}.wav").hardlink_to(tmp_path / "0.wav")
    held, counts = weakref.WeakSet(), []

    class Entry(imported.Entry):
        def __new__(cls, key, clip, prompt):
            held.add(clip)
            counts.append(len(held))
            return super().__new__(cls, key, clip, prompt)

    monkeypatch.setattr(imported, "Entry", Entry)
    monkeypatch.setattr("score_audio.jury.Entry", Entry)
    takes = rank_files(find_files([tmp_path], print), "noise", by_level(), False, print)
    assert len(takes.ranked) == 2000
    assert max(counts) == max(counts[:400]) < 100


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    soundfile.write(tmp_path / "long.flac", torch.zeros(601 * 8000), 8000)
    with pytest.raises(ScoreError, match="limits are 600 s"):
        find_files([tmp_path / "long.flac"], print)


@pytest.mark.parametrize(
    ("text", "message"), [("3", "damaged"), ("{", "damaged"), ('{"version": 2}', "newer")]
)
def test_an_unreadable_pick_says_so(text, message):
    with pytest.raises(ScoreError, match=message):
        Pick.parse(text)
