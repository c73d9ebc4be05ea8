"""Every kind of work on a pretended GPU, for what CUDA or MPS would refuse."""

import numpy as np
import pytest
import torch
from support.files import save
from support.flamingo import save_tiny_flamingo
from support.pretence import Refused, pretended
from support.toys import RUNTIME, noise, tone, toy_judges

import score_audio
from score_audio import Extend, Loop, Replace, Vary
from score_audio.audio.reading import read_audio
from score_audio.evaluation import cnn14
from score_audio.ezaudio.transformer import Transformer
from score_audio.rewards.aesthetics import Aesthetics
from score_audio.rewards.aqa import Aqa
from score_audio.rewards.clap import Clap
from score_audio.rewards.intrusion import Intrusion
from score_audio.runtime.devices import Runtime
from score_audio.settings import CLAP_MODELS, METHODS

pytestmark = pytest.mark.device
KINDS = ["cuda", "mps"]
downloads = pytest.mark.download


@pytest.mark.parametrize(
    "mistake",
    [
        lambda there: there + torch.ones(2),
        lambda there: torch.cat([there, torch.ones(2)]),
        lambda there: there.view(1, 2).sin().numpy(),
        lambda there: np.asarray(there),
        lambda there: there.double(),
        lambda there: torch.ones(2)[there > 0],
        lambda there: torch.nn.Linear(2, 2)(there),
        lambda there: torch.nn.Linear(2, 2).to(there.device)(there.cpu()),
        lambda there: torch.randn(2, device=there.device, generator=torch.Generator()),
    ],
)
def test_the_pretence_refuses_what_a_gpu_would(mistake):
    with pretended("mps"):
        there = torch.ones(2).to("mps")
        result = torch.nn.Linear(2, 2).to("mps")(there * torch.tensor(2))
        assert (result.device.type, result.detach().cpu().numpy().size) == ("mps", 2)
        with pytest.raises(Refused):
            mistake(there)


@pytest.fixture(scope="module", params=KINDS)
def kind(request):
    yield request.param
    score_audio.unload()  # or a later test would find models that are on the pretended device


@pytest.fixture
def device(kind):
    with pretended(kind) as pretence:
        yield kind
    assert pretence.operations > 100


def toy_quality(runtime):
    return toy_judges()[1]


@pytest.fixture
def small(device, checkpoint):
    """EzAudio's own transformer and VAE, at the least size and in half precision."""
    model = {"model": checkpoint("tiny"), "clap": "mini", "quality": toy_quality}
    return model | {"device": device, "steps": 6, "takes": 2}


SEARCHES = {
    **{method: {"method": method, "takes": 1 if method == "naive" else 5} for method in METHODS},
    "full": {"schedule": "full"},
    "fp32": {"precision": "fp32"},
    "mini": {"model": "mini"},
    "one-shot": {"one_shot": True, "model": "mini"},
    "loop": {"loop": True, "stereo": True, "seconds": 10.5, "takes": 1, "steps": 2},
    "hits": {"hits": [0.1]},
    "controlnet": {"hits": [0.1], "steer": "controlnet", "takes": 1, "steps": 2},
    "avoid": {"avoid": "a baby crying"},
    "more like": {"more_like": [1]},
}


@downloads
@pytest.mark.parametrize("search", SEARCHES)
def test_each_kind_of_search(search, small, tmp_path):
    takes = score_audio.generate("rain", **small | {"seconds": 0.6} | SEARCHES[search])
    assert takes.denoiser_calls > 0
    assert np.isfinite(score_audio.levels(takes.best.export(tmp_path))["lufs"])


@downloads
@pytest.mark.parametrize("change", [Replace(0.3, 0.5), Extend(0.3), Vary(), Loop(0.3)], ids=repr)
@pytest.mark.parametrize("model", [{}, {"model": "mini"}], ids=["tiny", "mini"])
def test_each_kind_of_edit(change, model, small, tmp_path):
    source = save(tmp_path / "rain.wav", noise(1, 44_100, channels=2))
    edits = score_audio.edit(source, "rain", change, **small | model | {"takes": 1, "steps": 2})
    samples = read_audio(edits.best.export(tmp_path)).samples
    assert (len(samples), samples.isfinite().all()) == (2, True)


@downloads
def test_a_reference_a_guide_a_ranking_and_a_replay(small, tmp_path, monkeypatch):
    own = save(tmp_path / "own.wav", noise(0.6))
    file = score_audio.generate("rain", like=own, guide=own, **small).best.export(tmp_path)
    judging = {name: small[name] for name in ("clap", "quality", "device")}
    assert len(score_audio.rank([own, file], "rain", **judging)) == 2
    monkeypatch.setenv("SCORE_AUDIO_STORE", str(tmp_path / "empty"))
    again = score_audio.replay(file, model=small["model"], guide=own, device=small["device"])
    assert score_audio.levels(again) == pytest.approx(score_audio.levels(file), abs=0.1)


@downloads
def test_a_take_that_overflows_half_precision_is_redone(small, monkeypatch):
    forward = Transformer.forward

    def overflowing(self, x, modulation, texts, known, dtype):
        result = forward(self, x, modulation, texts, known, dtype)
        return result * torch.inf if dtype == torch.float16 else result

    monkeypatch.setattr(Transformer, "forward", overflowing)
    assert len(score_audio.generate("rain", seconds=0.5, method="best-of-n", **small)) == 2


def scores(judge):
    return next(judge.score([noise(1.5)], ["rain"]))


@downloads
def test_the_real_judges_score_as_on_the_cpu(kind, clap, audiobox):
    with pretended(kind) as pretence:
        there = Clap(CLAP_MODELS[0], runtime := Runtime(kind))
        found = list(map(scores, [there, Intrusion(there, "a dog"), Aesthetics(runtime)]))
    wanted = map(scores, [clap, Intrusion(clap, "a dog"), audiobox])
    assert found == [pytest.approx(each, abs=1e-4) for each in wanted]
    assert pretence.operations > 100


@pytest.mark.transformers5
def test_aqa_scores_as_on_the_cpu(kind, tmp_path):
    folder = save_tiny_flamingo(tmp_path)
    with pretended(kind) as pretence:
        found = scores(Aqa(folder, Runtime(kind)))
    assert found == pytest.approx(scores(Aqa(folder, RUNTIME)), abs=0.02)
    assert pretence.operations > 100


def test_cnn14_runs(kind, cnn14_file):
    audio = torch.stack([cnn14.prepare(noise()), cnn14.prepare(tone())])
    with pretended(kind):
        network = Runtime(kind).place(cnn14.load_cnn14(cnn14_file)).load()
        found = network(audio.to(kind)).cpu()
    torch.testing.assert_close(found, RUNTIME.place(cnn14.load_cnn14(cnn14_file)).load()(audio))
