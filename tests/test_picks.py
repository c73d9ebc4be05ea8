"""Picks, variations, previews and imported audio."""

import weakref
from dataclasses import replace

import pytest
import soundfile
import torch
from support.toys import (
    RUNTIME,
    FormulaJudge,
    gaussian,
    mixed,
    noise,
    tone,
    toy_judges,
    toy_sound,
)

from score_audio.audio.loudness import loudness
from score_audio.audio.reading import read_audio
from score_audio.errors import ScoreError
from score_audio.rewards import jury
from score_audio.rewards.composite import single
from score_audio.runtime.store import Store
from score_audio.search.driver import search
from score_audio.search.rendering import Renderer
from score_audio.settings import Plan
from score_audio.takes.imported import find_files, rank_clips, rank_files
from score_audio.takes.picks import Pick, with_pick
from score_audio.takes.previews import Previews
from score_audio.takes.variations import with_variations

EVOSEARCH = Plan("evosearch", matched=False)


def by_level():
    return single(FormulaJudge("level", lambda x: x.abs().max()))


def test_a_pick_survives_a_search_that_does_not_make_it_again():
    sound, judges = toy_sound(), toy_judges()
    before, after = (search(sound, mixed(judges, alpha), EVOSEARCH) for alpha in (0, 1))
    lost = next(take for take in before.ranked if take.id not in {t.id for t in after.ranked})
    pick = Pick(str(lost.id), before.sound_key)
    kept = with_pick(search(sound, mixed(judges, 1), EVOSEARCH, [pick]), pick)
    assert torch.equal(kept.audio(kept.chosen).samples, before.audio(lost).samples)
    assert (kept.search.nfe, kept.search.nfe_done) == (after.search.nfe, 0)
    assert [t.reward for t in kept.ranked if t is not kept.picked] == [
        t.reward for t in after.ranked
    ]


def test_a_pick_is_dropped_when_its_name_would_mean_another_sound():
    reward = mixed(toy_judges())
    pick = Pick("0:2", search(toy_sound(), reward, Plan("best-of-n")).sound_key)
    assert with_pick(search(toy_sound(), reward, Plan(budget=2), [pick]), pick).picked
    for sound, plan in [
        (toy_sound(prompt="another toy"), Plan("best-of-n")),
        (toy_sound(steps=10), Plan("best-of-n")),
        (toy_sound(), Plan("best-of-n", seed=1)),
    ]:
        assert with_pick(search(sound, reward, plan, [pick]), pick).picked is None


def holding(takes, take):
    return Pick(str(take.id), takes.sound_key, takes.search.key, holds=True)


def test_a_held_pick_gets_its_search_back_at_any_alpha_until_more_than_alpha_changes():
    sound, judges = toy_sound(), toy_judges()
    takes = search(sound, mixed(judges, 0), EVOSEARCH)
    pick, work = holding(takes, takes.ranked[5]), (sound.source.calls, judges[0].scored)
    held = search(sound, mixed(judges, 1), EVOSEARCH, [pick])
    assert (sound.source.calls, judges[0].scored, held.search.recalled) == (*work, True)
    by_prompt = sorted(takes.ranked, key=lambda take: -take.scores["clap"])
    assert [take.number for take in held.ranked] == [take.number for take in by_prompt]
    for reward, plan, given in [
        (mixed(judges, 1), EVOSEARCH, replace(pick, holds=False)),
        (mixed(judges, 1), replace(EVOSEARCH, budget=8), pick),
        (mixed(judges, 1, by_rank=True), EVOSEARCH, pick),
        (mixed(judges[::-1], 1), EVOSEARCH, pick),
    ]:
        found = with_pick(search(sound, reward, plan, [given]), given)
        assert (found.search.recalled, str(found.picked.id)) == (False, pick.take)


def test_a_pick_is_the_audio_that_was_heard_and_never_a_remake_by_other_weights():
    store, reward = Store(), mixed(toy_judges())
    takes = search(toy_sound(store=store), reward, EVOSEARCH)
    pick, tuned = holding(takes, takes.ranked[5]), gaussian()
    tuned.source.decode = lambda clean: 0.2 * clean[:, None]
    tuned = Renderer(replace(tuned, recipe=replace(tuned.recipe, exact="tuned")), RUNTIME, store)
    held = with_pick(search(tuned, reward, EVOSEARCH, [pick]), pick)
    assert torch.equal(held.audio(held.picked).samples, takes.audio(takes.ranked[5]).samples)
    assert "other model files" in held.remarks[0]
    pick = replace(pick, holds=False)
    assert with_pick(search(tuned, reward, EVOSEARCH, [pick]), pick).picked is None


def test_a_pick_of_imported_audio_follows_the_clip_not_its_position():
    clips = [tone(hertz) for hertz in (200, 400, 800)]
    first = rank_clips(clips, "a tone", by_level(), True, Store())
    pick = Pick(next(take.id for take in first.ranked if take.number == 1), first.sound_key)
    shuffled = with_pick(rank_clips(clips[::-1], "a tone", by_level(), True, Store()), pick)
    assert shuffled.audio(shuffled.chosen).samples is clips[0].samples
    assert (
        with_pick(rank_clips(clips[1:], "a tone", by_level(), True, Store()), pick).picked is None
    )


def test_variations_are_good_takes_that_differ():
    hertz = [440, 441, 442, 3000, 100, 443, 7000, 1500, 50, 5000]  # from the loudest down
    clips = [tone(pitch, peak=0.9 - 0.05 * place) for place, pitch in enumerate(hertz)]
    reward = by_level()
    reward.terms[0].judge.sample_rate = 48_000
    takes = with_variations(rank_clips(clips, "a tone", reward, False, Store()), 3)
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
        takes = rank_clips([*clips, tone(peak=0)], "a tone", by_level(), False, Store())
        shown = [preview for _, preview in previews.of(takes)]
        assert [loudness(read_audio(p.path)) for p in shown] == pytest.approx([-23] * 3, abs=0.1)
        assert sum(file.stat().st_size for file in tmp_path.iterdir()) <= 100_000 + sum(
            p.size for p in shown
        )


def test_known_clips_are_not_scored_again():
    store, judges, clips = Store(), toy_judges(), [noise(), noise(), noise(seed=1)]
    assert len(rank_clips(clips, "noise", mixed(judges, 0.2), True, store).ranked) == 3
    rank_clips([*clips, noise(seed=2)], "noise", mixed(judges, 0.8), True, store)
    assert judges[0].scored == 4
    rank_clips(clips, "other noise", mixed(judges), True, store)
    assert judges[0].scored == 7


def test_memory_is_flat_over_2000_files(tmp_path, monkeypatch):
    soundfile.write(tmp_path / "0.wav", noise(10, 8000).samples.T, 8000)
    for number in range(1, 2000):
        (tmp_path / f"{number}.wav").hardlink_to(tmp_path / "0.wav")
    held, counts = weakref.WeakSet(), []

    def hear(clip, matched, hear=jury.hear):
        held.add((heard := hear(clip, matched)).clip)
        counts.append(len(held))
        return heard

    monkeypatch.setattr(jury, "hear", hear)
    takes = rank_files(find_files([tmp_path], print), "noise", by_level(), False, Store(), print)
    assert len(takes.ranked) == 2000
    assert max(counts) == max(counts[:400]) < 100


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    soundfile.write(tmp_path / "long.flac", torch.zeros(601 * 8000), 8000)
    with pytest.raises(ScoreError, match="limits are 600 s"):
        find_files([tmp_path / "long.flac"], print)


@pytest.mark.parametrize(
    ("text", "message"), [("3", "damaged"), ("{", "damaged"), ('{"version": 3}', "newer")]
)
def test_an_unreadable_pick_says_so(text, message):
    with pytest.raises(ScoreError, match=message):
        Pick.parse(text)
