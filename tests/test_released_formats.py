"""Files as a release wrote them. They must keep opening, so never regenerate these fixtures."""

from pathlib import Path

import pytest
import torch
from support.toys import RUNTIME, mixed, toy_judges

from score_audio.calibration import read_calibration
from score_audio.composite import single
from score_audio.export.replay import read_recorded, replay
from score_audio.ezaudio.source import describe
from score_audio.picks import Pick, with_pick
from score_audio.reading import read_audio
from score_audio.search import search
from score_audio.settings import Plan, Sampling
from score_audio.sound import Sound

VERSION_1 = Path(__file__).parent / "fixtures/version-1"
VERSION_2 = VERSION_1.with_name("version-2")


def test_an_exported_take_replays(tmp_path):
    file = VERSION_1 / "take.wav"
    original, again = read_audio(file), read_audio(replay(file, tmp_path, RUNTIME))
    assert torch.cosine_similarity(original.samples, again.samples) > 0.999


def test_a_version_2_take_replays_at_its_own_level(tmp_path):
    original = read_audio(VERSION_2 / "take.flac").samples
    again = replay(VERSION_2 / "take.flac", tmp_path, RUNTIME)
    assert (read_audio(again).samples - original).norm() < 0.02 * original.norm()
    assert read_recorded(VERSION_2 / "take.flac").remarks == []


@pytest.mark.parametrize(
    ("name", "source"), [("edit.flac", "take.flac"), ("ogg-edit.flac", "source.ogg")]
)
def test_a_version_2_edit_finds_its_source_and_is_said_to_differ(name, source, tmp_path):
    found = read_recorded(VERSION_2 / name)
    again = replay(VERSION_2 / name, tmp_path, RUNTIME, source_path=VERSION_2 / source)
    old, new = read_audio(VERSION_2 / name), read_audio(again)
    before = round((found.edit.start - 0.031) * old.sample_rate)
    torch.testing.assert_close(new.samples[:, :before], old.samples[:, :before], atol=1e-4, rtol=0)
    assert (new.samples.shape, before > 0) == (old.samples.shape, True)
    assert "may not sound the same" in found.remarks[0]
    assert read_recorded(again).remarks == []


def test_statistics_still_fit_their_checkpoints(mini_clap, audiobox):
    calibration = read_calibration(VERSION_1 / "statistics.json")
    spreads = [calibration.apply(single(j)).terms[0].statistics.std for j in (mini_clap, audiobox)]
    assert spreads == pytest.approx([0.2887, 0.8869], abs=1e-4)


def test_a_saved_pick_still_names_its_take(mini_model):
    sound = Sound(describe(mini_model, "rain", Sampling(0.5, 2)), RUNTIME)
    pick = Pick.parse((VERSION_1 / "pick.json").read_text())
    assert with_pick(search(sound, mixed(toy_judges()), Plan(budget=2)), pick).picked.number == 2
