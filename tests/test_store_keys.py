"""What stored takes and scores depend on: all that decides them, and nothing else."""

import os
import shutil
from dataclasses import replace

import pytest
import safetensors.torch
import torch
from support.files import save
from support.toys import RUNTIME, FormulaJudge, gaussian, mixed, noise, tone, toy_sound

from score_audio import mini
from score_audio.audio.clip import Clip
from score_audio.audio.reading import read_audio
from score_audio.diffusion.noise import State
from score_audio.diffusion.recipe import RENDERING
from score_audio.editing import edited
from score_audio.ezaudio.model import load_ezaudio
from score_audio.ezaudio.source import describe
from score_audio.models import MODELS
from score_audio.rewards import jury
from score_audio.rewards.clap import Clap
from score_audio.rewards.composite import single
from score_audio.runtime.store import Store
from score_audio.search.driver import search
from score_audio.search.rendering import Renderer
from score_audio.settings import Plan, Replace, Sampling
from score_audio.takes.imported import rank_clips, rank_files
from score_audio.takes.take import TakeId

FOUR = Plan("best-of-n", 4, matched=False)


def test_changed_weights_or_rules_are_judged_anew(monkeypatch):
    sound = toy_sound()

    def scored(**changes):
        judge = FormulaJudge("clap", lambda x: x[0])
        vars(judge).update(changes)
        search(sound, single(judge), FOUR)
        return judge.scored

    assert [scored(), scored(), scored(checksum="tuned"), scored(fingerprint="2")] == [4, 0, 4, 4]
    monkeypatch.setattr(jury, "JUDGING", jury.JUDGING + 1)
    assert (scored(), sound.source.calls) == (4, 4 * 40)


@pytest.mark.download
def test_a_change_anywhere_in_the_weights_gives_other_takes_and_scores(tmp_path, mini_clap):
    """The fingerprints, which released files hold, see only the start of each tensor."""

    def nudged(source, target):
        weights = safetensors.torch.load_file(source)
        max(weights.values(), key=torch.numel).view(-1)[-1] += 0.5
        safetensors.torch.save_file(weights, target, {"format": "pt"})
        return target

    files = MODELS["mini"].file, nudged(MODELS["mini"].file, tmp_path / "tuned.safetensors")
    models = [load_ezaudio(file, RUNTIME) for file in files]
    models += [load_ezaudio("mini", RUNTIME, precision) for precision in ("bf16", "fp32")]
    recipes = [describe(model, "rain", {}).recipe for model in models]
    assert len({recipe.key(0) for recipe in recipes}) == 1
    assert [recipe.shelf(0) == recipes[0].shelf(0) for recipe in recipes] == [1, 0, 0, 1]

    shutil.copytree(mini.CLAP, tmp_path / "clap")
    nudged(mini.CLAP / "model.safetensors", tmp_path / "clap/model.safetensors")
    assert Clap(tmp_path / "clap", RUNTIME).checksum != mini_clap.checksum


def test_the_rules_are_those_that_their_versions_stand_for(mini_model, mini_clap, audiobox):
    """If this fails on purpose, raise RENDERING or JUDGING, or the store gives the old results."""
    rain = describe(mini_model, "rain", Sampling(0.5, 3))
    hummed = Clip(noise(2).samples * 0.2 + tone(50, 2, peak=0.01).samples + 0.1, 48_000)
    repair = edited(describe(mini_model, "rain", Sampling(2, 3)), hummed, Replace(0.5, 1))
    clips = [Renderer(sound, RUNTIME).clip(TakeId(0, 0)) for sound in (rain, repair)]
    levels = [float(part.std()) for clip in clips for part in clip.samples[0].chunk(3)]
    then = [0.1763, 0.1421, 0.1292, 0.01109, 0.01485, 0.0094]
    assert (RENDERING, levels) == (1, pytest.approx(then, rel=0.01))
    (take,) = rank_clips([hummed], "rain", mixed([mini_clap, audiobox]), True, Store()).ranked
    assert (jury.JUDGING, take.flaws) == (2, ("hum",))
    assert take.scores == pytest.approx({"clap": 0.2968, "pq": 5.334}, abs=0.002)


def test_a_library_is_heard_once_for_any_prompt_until_a_file_changes(
    tmp_path, mini_clap, audiobox, monkeypatch
):
    files = [save(tmp_path / f"{seed}.wav", noise(0.5, seed=seed)) for seed in range(3)]
    reward, read = mixed([mini_clap, audiobox]), []
    monkeypatch.setattr(jury, "read_audio", lambda path: read.append(path) or read_audio(path))

    def scores(prompt, store):
        return [t.scores for t in rank_files(files, prompt, reward, True, store, print).ranked]

    fresh = scores("a dog barking", Store())
    assert scores("rain falling", Store(tmp_path / "store")) != fresh
    read.clear()
    assert (scores("a dog barking", Store(tmp_path / "store")), read) == (fresh, [])
    dates = files[1].stat()
    save(files[1], noise(0.5, seed=9))
    os.utime(files[1], ns=(dates.st_atime_ns, dates.st_mtime_ns))
    assert (scores("a dog barking", Store(tmp_path / "store")) != fresh, read) == (True, [files[1]])


def test_a_judge_may_hear_a_whole_clip_and_read_the_brief():
    class Length(FormulaJudge):
        window_seconds, reads_prompts = None, False

        def interpret(self, impression, brief):
            return {"seconds": float(impression) / 8000 - len(brief.avoid)}

    judge, store = Length("seconds", lambda x: torch.tensor(len(x))), Store()
    sound = gaussian(size=25 * 8000, steps=1)
    sound.source.advance = lambda x, *_: State(x, x)
    sound = replace(sound, recipe=replace(sound.recipe, avoid="rain"))
    takes = search(Renderer(sound, RUNTIME, store), single(judge), replace(FOUR, budget=1))
    assert (takes.best.reward, judge.scored) == (25 - 4, 1)
