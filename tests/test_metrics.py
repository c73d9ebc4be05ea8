"""Cnn14, FD and IS against what audioldm_eval computed from the same weights and inputs."""

import socket

import pytest
import torch
from safetensors.torch import load_file
from support import panns
from support.toys import RUNTIME

from score_audio.audio.clip import Clip
from score_audio.errors import ScoreError
from score_audio.evaluation import cnn14
from score_audio.evaluation.distances import frechet_distance, inception_score

EXPECTED = load_file(panns.FIXTURES / "expected.safetensors")


def test_cnn14_parity(cnn14_file):
    network = RUNTIME.place(cnn14.load_cnn14(cnn14_file)).load()
    for index, (samples, rate) in enumerate(panns.clips()):
        (output,) = network(cnn14.prepare(Clip(samples, rate))[None])
        torch.testing.assert_close(output, EXPECTED[f"output{index}"], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("clips", ["many", "few"])
def test_frechet_distance_parity(clips):
    first, second = (rows.numpy() for rows in panns.feature_sets()[clips])
    assert frechet_distance(first, second) == pytest.approx(
        float(EXPECTED[f"fd_{clips}"]), rel=1e-6
    )
    assert frechet_distance(first, first + 2) == pytest.approx(4 * first.shape[1])


def test_inception_score_parity():
    logits = panns.feature_sets()["logits"].numpy()
    assert inception_score(logits) == pytest.approx(float(EXPECTED["is"]), rel=1e-9)


def test_cnn14_downloads_once_or_says_what_to_put_where(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("SCORE_AUDIO_MODELS", str(tmp_path))
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        monkeypatch.setattr(cnn14, "URL", f"http://127.0.0.1:{refusing.getsockname()[1]}/")
        with pytest.raises(ScoreError, match=r"save it as .*panns.Cnn14_16k"):
            cnn14.locate(None, RUNTIME)
    (published := tmp_path / "published.pth").write_bytes(b"weights")
    monkeypatch.setattr(cnn14, "URL", published.as_uri())
    cnn14.locate(None, RUNTIME)
    published.unlink()
    assert cnn14.locate(None, RUNTIME).read_bytes() == b"weights"
