"""Like this, not that and by ear, on real recordings and through the commands and the API."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from support.files import save
from support.recordings import esc10
from support.toys import RUNTIME, FormulaJudge, mixed, noise, tone, toy_judges, toy_sound

import score_audio
from score_audio import ScoreError
from score_audio.audio.clip import Clip
from score_audio.audio.reading import read_audio
from score_audio.cli import main
from score_audio.diffusion.noise import keyed_noise
from score_audio.directions import Thumbs
from score_audio.rewards.composite import blend, composite, single, standardize
from score_audio.rewards.intrusion import Intrusion
from score_audio.rewards.likeness import Likeness
from score_audio.runtime.store import Store
from score_audio.search.driver import More, search
from score_audio.settings import Plan
from score_audio.takes import history
from score_audio.takes.ear import by_ear
from score_audio.takes.feedback import parse_feedback
from score_audio.takes.imported import rank_clips
from score_audio.takes.picks import Pick


class Level(FormulaJudge):
    """In place of Audiobox, which would take most of the time."""

    def __init__(self, runtime):
        super().__init__("level", lambda x: x.abs().mean() / x.abs().max())


SMALL = {"model": "mini", "seconds": 1, "steps": 8, "schedule": "full", "quality": Level}
SMALL |= {"method": "best-of-n", "takes": 3}


def test_a_reference_brings_its_own_kind_to_the_top_of_a_mixed_library(clap, shared_data):
    library, store = esc10(shared_data, slice(None, None, 12))[:15], Store()
    files, kinds, right = [file for file, _ in library], dict(library), 0
    for file, kind in esc10(shared_data, slice(-1, None))[:5]:
        sound = read_audio(file)
        untrimmed = 0.002 * sound.peak * keyed_noise((2, 30 * sound.sample_rate), "room")
        untrimmed[:, 100_000:][:, : sound.samples.shape[1]] += sound.samples
        like = Likeness(clap, [Clip(untrimmed, sound.sample_rate)], store)
        match = blend([(single(clap), 1), (single(like), 1)])
        reward = composite(match, single(Level(RUNTIME)), 0.5)
        takes = rank_clips(files, "a sound", reward, True, store, names=list(map(str, files)))
        right += sum(kinds[Path(takes.media.names[take.id])] == kind for take in takes.ranked[:2])
    assert right >= 9


def test_a_faint_baby_is_heard_in_one_second_of_twenty(clap, shared_data):
    def mono(kind, index):
        file = sorted((shared_data / "esc10" / kind).iterdir())[index]
        return read_audio(file).mono().resampled(48_000).samples

    reward, store = single(Intrusion(clap, "thunder, a baby crying")), Store()
    for index in (3, 9, 15):
        rain = torch.cat([mono("rain", index), mono("rain", index).flip(1)], 1).repeat(1, 2)
        cry = max(mono("baby_cry", index).split(48_000, 1)[:4], key=torch.std)
        spoilt = rain.clone()
        spoilt[:, 48_000 * index : 48_000 * (index + 1)] += 0.316 * cry * rain.std() / cry.std()
        clips = [Clip(samples, 48_000) for samples in (spoilt, rain)]
        clean, other = rank_clips(clips, "rain falling", reward, True, store).ranked
        assert (clean.number, clean.scores["avoid"] - other.scores["avoid"] > 0.02) == (2, True)


def test_an_intrusion_costs_as_much_when_half_the_takes_have_it(mini_clap):
    term = standardize(single(Intrusion(mini_clap, "a dog"))).terms[0]
    for scores in (np.array([-0.3, 0, 0, 0]), np.array([-0.3, -0.3, 0, 0])):
        assert np.ptp(term.standardized(scores, scores)) == pytest.approx(0.3 / 0.05)


def test_references_and_texts_need_no_second_hearing(mini_clap, monkeypatch):
    passes, store, clips = [], Store(), [noise(seed=1), tone(), noise(seed=2)]
    heard = type(mini_clap.network.module)._heard
    monkeypatch.setattr(
        type(mini_clap.network.module),
        "_heard",
        lambda own, w: passes.append(len(w)) or heard(own, w),
    )
    for reference, text in ((tone(440, 2), "rain"), (tone(440, 2), "a dog, " + "very " * 99)):
        judges = mini_clap, Likeness(mini_clap, [reference], store), Intrusion(mini_clap, text)
        takes = rank_clips(clips, "a tone", blend([(single(j), 1) for j in judges]), True, store)
        assert max(takes.ranked, key=lambda take: take.scores["like"]).number == 2
        assert sum(passes) == 1 + 2 * len(clips)


@pytest.mark.download
def test_no_audio_of_a_reference_enters_a_take(tmp_path):
    plain = score_audio.generate("rain falling", **SMALL)
    like = score_audio.generate(
        "rain falling", like=[save(tmp_path / "a.wav", tone()), plain[1]], **SMALL
    )
    assert (like.denoiser_calls, set(like)) == (0, set(plain))
    assert list(like.best.scores) == ["clap", "like", "level"]


def test_weights_share_the_prompts_side_of_alpha(tmp_path):
    files = [save(tmp_path / f"{n}.wav", noise(seed=n)) for n in range(3)]
    asked = {
        "like": files[0],
        "avoid": ["a dog", "music"],
        "hits": [0.2],
        "clap": "mini",
        "quality": Level,
    }
    takes = score_audio.rank(files, "rain", alpha=0.8, weights={"LIKE": 5, "clap": 0}, **asked)
    weights = {column.label: column.weight for column in takes._ranking.mix.columns}
    wanted = {"clap": 0, "like": 0.8 * 5 / 7, "avoid": 0.8 / 7, "timing": 0.8 / 7, "level": 0.2}
    assert weights == pytest.approx(wanted)
    assert takes.at(1).best.name == str(files[0])
    assert "clap" not in score_audio.rank(files, **asked).best.scores


@pytest.mark.parametrize("option", ["like", "guide"])
def test_a_bad_reference_or_guide_is_named(option, tmp_path):
    (tmp_path / "text.wav").write_text("no audio")
    soundfile.write(tmp_path / "long.flac", np.full(601 * 4000, 0.1), 4000)
    save(tmp_path / "silent.wav", tone(peak=1e-5))
    for name, why in [("silent", "is silent"), ("long", "too long"), ("text", ""), ("gone", "")]:
        path = next(tmp_path.glob(f"{name}.*"), tmp_path / "gone.wav")
        with pytest.raises(ScoreError, match=f"{path.name}.*{why}"):
            score_audio.generate("rain", **SMALL, **{option: path})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": {"pq": 2}}, "no judge"),
        ({"weights": {"like": 2}}, "nothing for it to judge by"),
        ({"weights": {"clap": 0}}, "Every weight is 0"),
        ({"liked": [1], "disliked": 1}, "both liked and disliked"),
        ({"liked": [99]}, "no usable take 99"),
        ({"more_like": [99]}, "no usable take 99"),
        ({"steer": "none"}, "nothing to steer by"),
        ({"hits": [0.2], "loop": True}, "cannot follow"),
        ({"hits": [0.2], "guide": "a.wav"}, "not both"),
    ],
)
@pytest.mark.download
def test_directions_that_make_no_sense_are_refused(options, message):
    with pytest.raises(ScoreError, match=message):
        score_audio.generate("rain", **SMALL, **options)


def test_thumbs_rank_towards_what_was_liked(shared_data, tmp_path):
    for file, kind in esc10(shared_data, slice(4))[:8]:
        shutil.copy(file, tmp_path / f"{kind.split()[1]} {file.name}")
    takes = score_audio.rank(tmp_path, "a sound", clap="mini", quality=Level, alpha=0)
    dogs, rains = ([t for t in takes if Path(t.name).name.startswith(k)] for k in ("dog", "fall"))
    for liked, disliked in ((dogs, rains), (rains, dogs)):
        heard = takes.by_ear(liked[-1], [Path(disliked[0].name)])
        assert (set(heard[:4]), heard[-1]) == (set(liked), disliked[0])
        assert heard.at(0)[:] == heard[:]
        assert heard.by_ear()[:] == heard.by_ear(liked[-1], weight=0)[:] == takes[:]


def test_a_liked_rework_or_weak_match_is_not_held_back(clap, shared_data):
    takes = search(toy_sound(), mixed(toy_judges()), Plan("refine", 8))
    rework = next(take for take in takes.ranked[4:] if take.round)
    assert rework.id in [t.id for t in by_ear(takes, Thumbs((str(rework.id),))).ranked[:4]]
    files = [file for file, _ in esc10(shared_data, slice(3))[:6]]
    library = rank_clips(files, "a dog barking", single(clap), True, Store())
    assert all(take.weak_match for take in library.ranked if take.number > 3)
    heard = by_ear(library, Thumbs((library.ranked[-1].id,)))
    assert {take.number for take in heard.ranked[:3]} == {4, 5, 6}


@pytest.mark.parametrize("by_rank", [False, True])
def test_a_disliked_take_never_wins(by_rank):
    takes = search(toy_sound(), mixed(toy_judges(), by_rank=by_rank), Plan("best-of-n", 12))
    for count in range(1, 12):
        disliked = tuple(str(take.id) for take in takes.ranked[:count])
        assert str(by_ear(takes, Thumbs((), disliked)).ranked[11 - count].id) not in disliked


@pytest.mark.parametrize("method", ["best-of-n", "refine", "evosearch"])
def test_more_like_a_take_adds_near_ones_and_changes_no_other(method):
    renderer, judges, plan = toy_sound(size=512), toy_judges(), Plan(method, 8)
    first = search(renderer, mixed(judges), plan)
    parent, count = first.ranked[2], len(first.ranked)
    more = More([str(parent.id), "99:0", str(count + 1), str(parent.number)], [first.key])
    grown = search(renderer, mixed(judges, 0.9), plan, more=more)
    made = sorted(grown.ranked, key=lambda take: take.number)
    assert {(t.id, t.parts) for t in made[:count]} == {(t.id, t.parts) for t in first.ranked}
    assert [t.id.parent for t in made[count::4]] == [parent.id, made[count].id, parent.id]
    assert len({take.family for take in made[count:]}) == 12
    assert grown.mix.columns[0].weight == 0.9
    own, *others = (renderer.clip(t.id).samples for t in (parent, *made[count : count + 4]))
    assert all(0.3 < torch.cosine_similarity(own, other) < 0.85 for other in others)
    assert [past.key for past in history.past_searches(renderer.store)] == [grown.key]
    assert len(history.recall(renderer.store, first.key).ranked) == count

    pick = Pick(str(made[-1].id), grown.sound_key, grown.key, holds=True)
    assert search(renderer, mixed(judges, 0.1), plan, [pick], more=more).key == grown.key
    assert search(renderer, mixed(judges), plan).key == first.key


@pytest.mark.download
def test_the_command_writes_the_takes_that_were_asked_for_and_they_replay(tmp_path, monkeypatch):
    small = ["--model", "mini", "--seconds", "1", "--steps", "4", "--method", "best-of-n"]
    asked = [
        "--takes",
        "2",
        "--more-like",
        "2",
        "--disliked",
        "1,3",
        "--keep",
        "9",
        "--out",
        str(tmp_path),
    ]
    assert main(["generate", "rain falling", *small, *asked]) == 0
    takes = json.loads((tmp_path / "takes.json").read_text())["takes"]
    assert sorted(take["number"] for take in takes if take["file"]) == [3, 4, 5, 6]
    assert {take["number"] for take in takes[-2:]} == {1, 3}
    monkeypatch.setenv("SCORE_AUDIO_STORE", str(tmp_path / "empty"))
    file = tmp_path / "rain-falling_01.wav"
    again = score_audio.replay(file, tmp_path / "again")
    assert torch.cosine_similarity(read_audio(again).samples, read_audio(file).samples) > 0.999


@pytest.mark.parametrize("text", ["{", "[]", '{"version": 1, "sounds": {"a": {}}}'])
def test_damaged_thumbs_say_how_to_go_on(text):
    with pytest.raises(ScoreError, match="Clear thumbs"):
        parse_feedback(text)
