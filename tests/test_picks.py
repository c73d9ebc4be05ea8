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
from score_audio.takes.picks import Pick, audition
from score_audio.takes.previews import preview_flac
from score_audio.takes.variations import variations

EVOSEARCH = Plan("evosearch", matched=False)


def by_level():
    return single(FormulaJudge("level", lambda x: x.abs().max()))


def heard(sound, reward, plan, pick):
    """As the sampler and Audition Takes do together."""
    return audition(search(sound, reward, plan, [pick]), pick, sound.store)


def samples(choice):
    return choice.takes.audio(choice.take).samples


def test_a_pick_that_is_not_stored_is_made_by_its_name_beside_a_new_search():
    judges = toy_judges()
    before, after = (search(toy_sound(), mixed(judges, alpha), EVOSEARCH) for alpha in (0, 1))
    lost = next(take for take in before.ranked if not after.find(str(take.id)))
    choice = heard(toy_sound(), mixed(judges, 1), EVOSEARCH, holding(before, lost)).picked
    assert torch.equal(samples(choice), before.audio(lost).samples)
    assert choice.takes.search.nfe == after.search.nfe
    others = [take.reward for take in choice.takes.ranked if take is not choice.take]
    assert others == [take.reward for take in after.ranked]


@pytest.mark.parametrize(("changes", "seed"), [({"prompt": "b"}, 0), ({"steps": 10}, 0), ({}, 1)])
def test_a_pick_stays_itself_under_another_prompt_setting_or_seed(changes, seed):
    store, reward, plan = Store(), mixed(toy_judges()), Plan("best-of-n", seed=seed)
    first = search(toy_sound(store=store), reward, Plan("best-of-n"))
    pick = holding(first, first.ranked[3])
    later = heard(toy_sound(store=store, **changes), reward, plan, pick)
    assert (later.chosen.take, later.takes.key != first.key) == (first.ranked[3], True)
    assert torch.equal(samples(later.chosen), first.audio(first.ranked[3]).samples)
    elsewhere = heard(toy_sound(**changes), reward, plan, pick)
    assert (elsewhere.picked, elsewhere.is_pick_lost) == (None, True)


def holding(takes, take):
    return Pick(str(take.id), takes.sound_key, takes.key, holds=True)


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
        found = heard(sound, reward, plan, given)
        assert (found.takes.search.recalled, str(found.picked.take.id)) == (False, pick.take)


def test_a_pick_is_the_audio_that_was_heard_and_never_a_remake_by_other_weights():
    store, reward = Store(), mixed(toy_judges())
    takes = search(toy_sound(store=store), reward, EVOSEARCH)
    pick, tuned = holding(takes, takes.ranked[5]), gaussian()
    tuned.source.decode = lambda clean: 0.2 * clean[:, None]
    tuned = Renderer(replace(tuned, recipe=replace(tuned.recipe, exact="tuned")), RUNTIME, store)
    found = heard(tuned, reward, EVOSEARCH, pick)
    assert torch.equal(samples(found.picked), takes.audio(takes.ranked[5]).samples)
    new, old = (each.audio(each.find("0:0")).peak for each in (found.takes, takes))
    assert new == 2 * old


def test_a_pick_of_imported_audio_follows_the_clip_not_its_position():
    clips = [tone(hertz) for hertz in (200, 400, 800)]
    first = rank_clips(clips, "a tone", by_level(), True, Store())
    pick = Pick(next(take.id for take in first.ranked if take.number == 1), first.sound_key)
    shuffled, without = (
        audition(rank_clips(given, "a tone", by_level(), True, Store()), pick, Store())
        for given in (clips[::-1], clips[1:])
    )
    assert (samples(shuffled.chosen) is clips[0].samples, without.picked) == (True, None)


def test_variations_are_good_takes_that_differ():
    hertz = [440, 441, 442, 3000, 100, 443, 7000, 1500, 50, 5000]  # from the loudest down
    clips = [tone(pitch, peak=0.9 - 0.05 * place) for place, pitch in enumerate(hertz)]
    reward = by_level()
    reward.terms[0].judge.sample_rate = 48_000
    takes = rank_clips(clips, "a tone", reward, False, Store())
    chosen = [hertz[take.number - 1] for take in variations(takes, 3, takes.best)]
    assert (chosen[0], set(chosen[1:])) == (440, {3000, 100})
    assert len(variations(takes, 32, takes.best)) == 10


def test_previews_share_one_loudness_and_an_original_keeps_its_place_without_a_blast(tmp_path):
    def played(*clips):
        (tmp_path / "preview.flac").write_bytes(preview_flac(*clips))
        return read_audio(tmp_path / "preview.flac")

    clips = [tone(300, peak=0.01), tone(900, peak=1.8, rate=96_000, channels=4), noise()]
    assert [loudness(played(clip)) for clip in clips] == pytest.approx([-23] * 3, abs=0.1)
    repaired, flawed = tone(peak=0.001), tone(peak=0.001)
    flawed.samples[:, 24_000:30_000] *= 900
    result, original = played(repaired), played(flawed, repaired)
    torch.testing.assert_close(
        original.samples[:, :20_000], result.samples[:, :20_000], atol=1e-4, rtol=0
    )
    assert 0.8 < original.peak < 0.9


def test_known_clips_are_not_scored_again():
    store, judges, clips = Store(), toy_judges(), [noise(), noise(), noise(seed=1)]
    assert len(rank_clips(clips, "noise", mixed(judges, 0.2), True, store).ranked) == 3
    rank_clips([*clips, noise(seed=2)], "noise", mixed(judges, 0.8), True, store)
    assert judges[0].scored == 4
    rank_clips(clips, "other noise", mixed(judges), True, store)
    assert judges[0].scored == 7


@pytest.mark.slow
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
