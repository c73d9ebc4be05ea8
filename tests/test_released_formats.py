"""Files as a release wrote them. They must keep opening, so never regenerate these fixtures."""

from pathlib import Path

import pytest
import torch
from support.toys import RUNTIME, mixed, toy_judges

from score_audio.audio import read_audio
from score_audio.calibration import read_calibration
from score_audio.composite import single
from score_audio.export.replay import replay
from score_audio.ezaudio.source import describe
from score_audio.picks import Pick, with_pick
from score_audio.search import search
from score_audio.settings import Plan, Sampling
from score_audio.sound import Sound

VERSION_1 = Path(__file__).parent / "fixtures/version-1"
VERSION_2 = VERSION_1.with_name("version-2")


def test_an_exported_take_replays(tmp_path):
    file = VERSION_1 / "take.wav"
    original, again = read_audio(file), read_audio(replay(file, tmp_path, RUNTIME))
    assert torch.cosine_similarity(original.samples, again.samples) > 0.999


@pytest.mark.parametrize(("name", "source"), [("take.flac", None), ("edit.flac", "take.flac")])
def test_a_version_2_file_replays_at_its_own_level(name, source, tmp_path):
    again = replay(VERSION_2 / name, tmp_path, RUNTIME, source_path=source and VERSION_2 / source)
    original = read_audio(VERSION_2 / name).samples
    assert (read_audio(again).samples - original).norm() < 0.02 * original.norm()


def test_statistics_still_fit_their_checkpoints(mini_clap, audiobox):
    calibration = read_calibration(VERSION_1 / "statistics.json")
    spreads = [calibration.apply(single(j)).terms[0].statistics.std for j in (mini_clap, audiobox)]
    assert spreads == pytest.approx([0.2887, 0.8869], abs=1e-4)


def test_a_saved_pick_still_names_its_take(mini_model):
    sound = Sound(describe(mini_model, "rain", Sampling(0.5, 2)), RUNTIME)
    pick = Pick.parse((VERSION_1 / "pick.json").read_text())
    assert with_pick(search(sound, mixed(toy_judges()), Plan(budget=2)), pick).picked.number == 2
