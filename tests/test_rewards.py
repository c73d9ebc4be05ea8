"""What holds for every judge, and Audiobox against its own package's scores."""

import csv
import pickle

import numpy as np
import pytest
import torch
from audiobox_aesthetics.model.aes import AesMultiOutput
from support.toys import RUNTIME, noise

from score_audio.audio.clip import Clip
from score_audio.audio.reading import read_audio
from score_audio.errors import ScoreError
from score_audio.rewards.aesthetics import REPO, Aesthetics
from score_audio.rewards.clap import Clap


def scores(judge, clips, prompt="rain falling"):
    return list(judge.score(clips, [prompt] * len(clips)))


def test_audiobox_matches_its_package(audiobox, shared_data):
    with (shared_data / "esc10/audiobox.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    found = scores(audiobox, [read_audio(shared_data / "esc10" / row["file"]) for row in rows])
    assert len(found) == 40
    for row, score in zip(rows, found, strict=True):
        assert score == pytest.approx({axis: float(row[axis.upper()]) for axis in score}, abs=0.005)


@pytest.fixture(scope="module")
def untouched_audiobox():
    return AesMultiOutput.from_pretrained(REPO).eval().requires_grad_(False)


@pytest.mark.parametrize(
    ("samples", "offset"), [(1, 0), (320, 0), (8001, 0.3), (159_300, 0), (159_900, 0.3)]
)
def test_skipping_the_padding_changes_no_score(audiobox, untouched_audiobox, samples, offset):
    window = noise(10, 16_000).samples[:, :samples] + offset
    audio = torch.nn.functional.pad(window, (0, 160_000 - samples))[None]
    model = untouched_audiobox
    padded = model({"wav": audio, "mask": (torch.arange(160_000) < samples)[None, None]})["PQ"]
    scale = model.target_transform["PQ"]
    (score,) = scores(audiobox, [Clip(window, 16_000)])
    assert score["pq"] == pytest.approx(float(padded) * scale["std"] + scale["mean"], abs=1e-4)


@pytest.mark.parametrize("name", ["audiobox", "mini_clap"])
@pytest.mark.download
def test_a_score_is_the_same_alone_in_a_batch_and_again(name, request, monkeypatch):
    judge, long = request.getfixturevalue(name), noise(25, 44_100, channels=2)
    (alone,) = scores(judge, [long])
    monkeypatch.setattr(judge, "window_bytes", 1)  # so that all windows share one batch
    _, together, short = scores(judge, [noise(0.3, 8000, seed=1), long, noise(1, 44_101, seed=2)])
    assert together == pytest.approx(alone, abs=1e-4)
    assert short != pytest.approx(alone, abs=1e-3)


def test_a_long_clip_is_the_weighted_mean_of_its_windows(mini_clap):
    clip = noise(12.5)
    parts = [Clip(part, 48_000) for part in clip.samples.split(480_000, 1)]
    whole, head, tail = (score["clap"] for score in scores(mini_clap, [clip, *parts]))
    assert whole == pytest.approx(0.8 * head + 0.2 * tail, abs=1e-6)


@pytest.mark.download
def test_judges_leave_the_global_generators_alone():
    def states():
        return torch.get_rng_state().tolist(), pickle.dumps(np.random.get_state())  # noqa: NPY002

    before = states()
    for judge in (Clap("mini", RUNTIME), Aesthetics(RUNTIME)):
        scores(judge, [Clip(torch.ones(1, 1), 48_000)])
    assert states() == before


def test_clap_refuses_a_prompt_that_it_would_cut(mini_clap):
    mini_clap.check_prompt("rain " * 75)
    with pytest.raises(ScoreError, match=r"78 tokens.*at most 77"):
        mini_clap.check_prompt("rain " * 76)
