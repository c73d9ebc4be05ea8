"""Files as a release wrote them. They must keep opening, so never regenerate these fixtures."""

import json
import shutil
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
import torch
from support.browser import Frontend
from support.graphs import capture, shown
from support.toys import RUNTIME, mixed, toy_judges

import score_audio
from score_audio.audio.reading import read_audio
from score_audio.diffusion.recipe import Recipe
from score_audio.errors import ScoreError
from score_audio.export.replay import read_recorded
from score_audio.ezaudio.source import describe
from score_audio.rewards.calibration import read_calibration
from score_audio.rewards.composite import single
from score_audio.search.driver import search
from score_audio.search.rendering import Renderer
from score_audio.settings import Plan, Sampling
from score_audio.takes.picks import Pick, audition

VERSION_1 = Path(__file__).parent / "fixtures/version-1"
VERSION_2 = VERSION_1.with_name("version-2")


@pytest.mark.download
def test_an_exported_take_replays(tmp_path):
    file = VERSION_1 / "take.wav"
    original, again = read_audio(file), read_audio(score_audio.replay(file, tmp_path))
    assert torch.cosine_similarity(original.samples, again.samples) > 0.999


@pytest.mark.download
def test_a_version_2_take_replays_at_its_own_level(tmp_path):
    original = read_audio(VERSION_2 / "take.flac").samples
    again = score_audio.replay(VERSION_2 / "take.flac", tmp_path)
    assert (read_audio(again).samples - original).norm() < 0.02 * original.norm()
    assert read_recorded(VERSION_2 / "take.flac").remarks == []


@pytest.mark.parametrize(
    ("name", "source"), [("edit.flac", "take.flac"), ("ogg-edit.flac", "source.ogg")]
)
@pytest.mark.download
def test_a_version_2_edit_finds_its_source_and_is_said_to_differ(name, source, tmp_path):
    found = read_recorded(VERSION_2 / name)
    again = score_audio.replay(VERSION_2 / name, tmp_path, source=VERSION_2 / source)
    old, new = read_audio(VERSION_2 / name), read_audio(again)
    before = round((found.recipe.edit.start - 0.031) * old.sample_rate)
    torch.testing.assert_close(new.samples[:, :before], old.samples[:, :before], atol=1e-4, rtol=0)
    assert (new.samples.shape, before > 0) == (old.samples.shape, True)
    assert "may not sound the same" in found.remarks[0]
    assert read_recorded(again).remarks == []


def test_statistics_still_fit_their_checkpoints(mini_clap, audiobox):
    calibration = read_calibration(VERSION_1 / "statistics.json")
    spreads = [calibration.apply(single(j)).terms[0].statistics.std for j in (mini_clap, audiobox)]
    assert spreads == pytest.approx([0.2887, 0.8869], abs=1e-4)


def test_a_saved_pick_still_names_its_take(mini_model):
    sound = Renderer(describe(mini_model, "rain", Sampling(0.5, 2)), RUNTIME)
    pick = Pick.parse((VERSION_1 / "pick.json").read_text())
    takes = search(sound, mixed(toy_judges()), Plan(budget=2), [pick])
    assert audition(takes, pick, sound.store).picked.take.number == 2


@dataclass(frozen=True)
class LaterSampling(Sampling):
    solver: str = "ddim"


def test_a_new_sampling_setting_touches_no_released_key_or_record(monkeypatch):
    before = read_recorded(VERSION_2 / "take.flac")
    monkeypatch.setattr("score_audio.diffusion.recipe.Sampling", LaterSampling)
    recipe = read_recorded(VERSION_2 / "take.flac").recipe
    assert recipe.sampling.solver == "ddim"
    assert (recipe.as_json(), recipe.shelf(0)) == (before.record["recipe"], before.recipe.shelf(0))

    later = replace(recipe, sampling=replace(recipe.sampling, solver="heun"))
    assert later.key(0) != recipe.key(0) == before.recipe.key(0)
    assert Recipe.from_json(later.prompt, later.as_json()) == later
    monkeypatch.undo()
    with pytest.raises(ScoreError, match=r'"solver", from a newer release'):
        Recipe.from_json(later.prompt, later.as_json())


def pinned(name):
    lines = (VERSION_2 / name).read_text(encoding="utf-8").splitlines()
    return pytest.mark.parametrize("saved", list(map(json.loads, lines)), ids=lambda s: s["name"])


@pytest.mark.host
@pinned("picks.jsonl")
def test_a_pick_of_0_2_0_gives_the_audio_that_it_gave_then(saved, comfy):
    shutil.copy(VERSION_2 / "take.flac", comfy.base / "input")
    graph = saved["graph"]
    outputs, (audio,) = capture(comfy, graph, audio=["audition", 0])
    assert not shown(outputs)["isPickLost"]
    contour = [float(part.square().mean().sqrt()) for part in audio["waveform"][0].chunk(16, -1)]
    # CHANGELOG.md says how an edit of a file has changed, and that edges are faded, also of a
    # take that is then edited.
    same = slice({"edit of a file": 12, "edit of a take": 2}.get(saved["name"], 1), -1)
    assert contour[same] == pytest.approx(saved["contour"][same], rel=0.01)


@pytest.fixture(scope="module")
def frontend(browser, comfy):
    with closing((opened := Frontend(browser, comfy)).page):
        yield opened


@pytest.mark.host
@pytest.mark.browser
@pinned("workflows.jsonl")
def test_a_workflow_of_0_2_0_queues_what_it_queued_then(saved, frontend):
    frontend.open(saved["saved"], saved["name"])
    frontend.page.evaluate("app.rootGraph.nodes.forEach((node) => (node.mode = 0))")
    queued = frontend.prompt()
    assert queued.keys() == saved["queued"].keys()
    for name, then in saved["queued"].items():
        if then["class_type"].startswith("SCORE_"):
            assert queued[name]["class_type"] == then["class_type"]
            assert then["inputs"].items() <= queued[name]["inputs"].items()


@pytest.mark.host
@pytest.mark.browser
def test_a_workflow_of_0_3_0_does_not_embed_itself(frontend):
    saved = json.loads((VERSION_1.with_name("version-3") / "workflow.json").read_bytes())
    frontend.open(saved, "0.3.0")
    frontend.page.evaluate("app.rootGraph.nodes.forEach((node) => (node.mode = 0))")
    (export,) = (n for n in frontend.prompt().values() if n["class_type"] == "SCORE_ExportTakes")
    assert (export["inputs"]["folder"], export["inputs"]["embed_workflow"]) == (
        "audio/SCORE",
        False,
    )
