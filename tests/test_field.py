"""Our results against the newest release of each of the field's packages, run live.

Each gets an environment of its own, since they would replace one another's packages, and ours.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from support.files import save
from support.recordings import esc10
from support.toys import RUNTIME, noise

from score_audio.audio.reading import read_audio
from score_audio.diffusion.solvers import Meter, solve
from score_audio.ezaudio import schedule
from score_audio.rewards import laion
from score_audio.rewards.clap import Clap
from score_audio.runtime.weights import under
from score_audio.settings import Sampling

pytestmark = pytest.mark.field
PROMPTS = ["a dog barking in the distance", "Rain on a tin roof, then thunder."]


def environment(folder, package, *companions):
    """Gives a function that runs that package's script in tests/field on a job."""
    uv, job = [sys.executable, "-m", "uv", "--quiet", "--system-certs"], folder / "job.json"
    subprocess.run([*uv, "venv", "--python", sys.executable, folder / "venv"], check=True)
    python = folder / "venv" / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    # laion-clap asks for a NumPy that has no wheel for Python 3.13.
    unpinned = '{ package = { name = "laion-clap" }, dependencies = ["numpy"] }'
    (folder / "uv.toml").write_text(f"override-dependencies = [{unpinned}]")
    install = ["pip", "install", "--python", python, package, *companions]
    subprocess.run([*uv, *install], cwd=folder, check=True)
    script = Path(__file__).with_name("field") / f"with_{package.replace('-', '_')}.py"

    def run(**content):
        job.write_text(json.dumps(content, default=str))
        subprocess.run([python, script, job], cwd=folder, check=True)
        return json.loads(job.read_bytes())

    return run


@pytest.fixture(scope="module")
def files(tmp_path_factory, shared_data):
    """Recordings, and noise that is short, loud or at another rate."""
    folder = tmp_path_factory.mktemp("heard")
    clips = [read_audio(file) for file, _ in esc10(shared_data, slice(1))[:3]]
    clips += [noise(3.3, 24_000), noise(10, seed=1).scaled(9), noise(0.7, 44_100, 2)]
    return [save(folder / f"{number}.wav", clip, "FLOAT") for number, clip in enumerate(clips)]


@pytest.fixture(scope="module")
def with_laion(tmp_path_factory, files):
    folder = tmp_path_factory.mktemp("laion")
    run = environment(folder, "laion-clap", "torch", "torchaudio", "torchvision", "numba>=0.61")
    yield folder, lambda *checkpoints: run(checkpoints=checkpoints, files=files, prompts=PROMPTS)
    shutil.rmtree(folder)  # gigabytes


@pytest.fixture(scope="module")
def untrained(with_laion):
    folder, run = with_laion
    kinds = {"unfused": ("HTSAT-tiny", False), "fused": ("HTSAT-tiny", True)}
    kinds["base"] = "HTSAT-base", False
    checkpoints = [(folder / f"{name}.pt", *kind) for name, kind in kinds.items()]
    return dict(zip(kinds, run(*checkpoints), strict=True))


def table(judge, files):
    clips = list(map(read_audio, files))
    return [[s["clap"] for s in judge.score(clips, [prompt] * len(clips))] for prompt in PROMPTS]


def assert_within(found, wanted, tolerance):
    print(f"largest difference: {np.abs(np.subtract(found, wanted)).max():.1e}")
    np.testing.assert_allclose(found, wanted, atol=tolerance, rtol=0)


@pytest.mark.parametrize("kind", ["unfused", "fused", "base"])
def test_a_laion_checkpoint_scores_as_in_laion_clap(kind, with_laion, untrained, files):
    ours, wanted = Clap(with_laion[0] / f"{kind}.pt", RUNTIME), untrained[kind]
    assert np.ptp(wanted) > 1e-3
    assert_within(table(ours, files), wanted, 1e-5)

    # The same weights as the hub holds them: a folder with a pickle, or with safetensors.
    folder, model = with_laion[0] / kind, ours.network.module.model
    ours.tokenizer.save_pretrained(folder)
    if kind == "fused":
        model.save_pretrained(folder)
    else:
        model.config.save_pretrained(folder)
        torch.save(model.state_dict(), folder / "pytorch_model.bin")
    again = Clap(folder, RUNTIME)
    assert_within(table(again, files[:1]), [row[:1] for row in wanted], 1e-5)
    assert again.fingerprint == ours.fingerprint


def test_the_real_clap_scores_as_its_weights_do_in_laion_clap(with_laion, untrained, files, clap):
    folder, run = with_laion
    weights = under("module.", torch.load(folder / "fused.pt", weights_only=False)["state_dict"])
    del weights["text_branch.embeddings.position_ids"]
    real = clap.network.module.model.state_dict()
    for name, view in laion.convert(weights)[1].items():  # these share their memory with `weights`
        view.copy_(real[name])
    torch.save(weights, folder / "real.pt")
    (wanted,) = run((folder / "real.pt", "HTSAT-tiny", True))
    assert wanted[0][0] > wanted[1][0] + 0.1  # the first file is a dog
    assert_within(table(clap, files), wanted, 1e-4)


def test_audiobox_scores_as_its_package_does(audiobox, files, tmp_path):
    files = [*files[::2], save(tmp_path / "long.wav", noise(12, 44_100, channels=2), "FLOAT")]
    wanted = environment(tmp_path, "audiobox-aesthetics", "soundfile", "requests")(files=files)
    found = list(audiobox.score(list(map(read_audio, files)), [""] * len(files)))
    by_axis = [[scores[axis.upper()] for axis in found[0]] for scores in wanted]
    assert_within([list(scores.values()) for scores in found], by_axis, 1e-4)


def test_full_takes_step_as_diffusers_ddim_does(tmp_path):
    """It strides evenly only where the steps divide 1000. At eta 1, rounding can give it NaN."""
    settings = [(100, 0.9999), (50, 0.9999), (200, 0.5), (25, 0.0), (8, 0.9999)]
    drawn = torch.randn(201, 32, generator=torch.Generator().manual_seed(0))
    runs = environment(tmp_path, "diffusers", "torch")(settings=settings, noise=drawn.tolist())
    for (steps, eta), (timesteps, wanted) in zip(settings, runs, strict=True):
        sampling = Sampling(steps=steps, eta=eta)
        assert schedule.timesteps(sampling) == timesteps

        def denoiser(x, step, timesteps=timesteps):
            return torch.sin(x + timesteps[step] / 100)

        signal = schedule.signal_levels(sampling)
        found = solve(denoiser, drawn[0], signal, range(steps), eta, drawn[1:].__getitem__, Meter())
        assert_within(found.x.numpy(), wanted, 1e-4)


def test_audiobox_hears_what_torchaudio_would_resample(audiobox, tmp_path):
    rates = 8000, 22_050, 24_000, 44_100, 48_000, 96_000
    files = [save(tmp_path / f"{rate}.wav", noise(0.5, rate), "FLOAT") for rate in rates]
    results = environment(tmp_path, "torchaudio", "torch", "soundfile")(files=files)
    for file, wanted in zip(files, results, strict=True):
        assert_within(audiobox.resample(read_audio(file)).numpy(), wanted, 1e-5)
