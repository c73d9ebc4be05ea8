"""On a CUDA device, at full size. These need no download."""

import pytest
import torch
from safetensors.torch import load_file
from support.checkpoints import FIXTURES
from support.toys import RUNTIME, noise, with_texts

from score_audio.diffusion.solvers import Meter
from score_audio.ezaudio.model import load_ezaudio
from score_audio.rewards.clap import Clap
from score_audio.rewards.composite import single
from score_audio.rewards.intrusion import Intrusion
from score_audio.runtime.devices import Runtime
from score_audio.search.driver import search
from score_audio.settings import Plan, Sampling

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def gpu():
    return Runtime("cuda")


@pytest.mark.parametrize("size", ["l", "xl"])
@pytest.mark.parametrize(
    ("precision", "tolerance"), [("fp32", 1e-3), ("fp16", 5e-3), ("bf16", 4e-2)]
)
def test_each_precision_is_close_to_the_authors_fp32(size, precision, tolerance, checkpoint, gpu):
    want = load_file(FIXTURES / f"expected/{size}.safetensors", "cuda")
    model = load_ezaudio(checkpoint(size), gpu, precision).transformer.load()
    modulation = model.modulate(want["dit.t"].reshape(1))[0]
    found = model(
        want["dit.x"], modulation, [model.read(want["dit.text"]), model.read(want["dit.empty"])]
    )
    wanted = torch.stack([want["dit.v_text"], want["dit.v_empty"]])
    error = float((found - wanted).norm() / wanted.norm())
    print(f"{size} {precision}: relative error {error:.1e}")
    assert error < tolerance


def test_the_controlnet_is_close_to_the_authors_fp32(checkpoint, gpu):
    given, want = (
        load_file(FIXTURES / f"expected/{n}.safetensors", "cuda") for n in ("l", "controlnet-l")
    )
    model = load_ezaudio(checkpoint("l"), gpu).control.transformer.load()
    modulation, texts = (
        model.modulate(given["dit.t"].reshape(1))[0],
        [model.read(given["dit.text"])],
    )
    (found,) = model(given["dit.x"], modulation, texts, None, model.dtype, want["energy"])
    assert (found - want["v_text"]).norm() < 5e-3 * want["v_text"].norm()


@pytest.mark.parametrize("judge", [lambda clap: clap, lambda clap: Intrusion(clap, "a dog")])
def test_clap_agrees_with_the_cpu(judge, gpu):
    judges = (judge(Clap("mini", runtime)) for runtime in (gpu, RUNTIME))
    on_gpu, on_cpu = (next(each.score([noise(12)], ["rain"])) for each in judges)
    assert on_gpu == pytest.approx(on_cpu, abs=1e-3)


def test_a_search_that_runs_out_of_memory_finds_the_same_takes(checkpoint, gpu):
    want = load_file(FIXTURES / "expected/l.safetensors")
    model, reward = load_ezaudio(checkpoint("l"), gpu), single(Clap("mini", gpu))

    def latents():
        sound = with_texts(model, [want["dit.text"], want["dit.empty"]], Sampling(steps=4), "rain")
        takes = sorted(
            search(sound, reward, Plan("best-of-n", batch_size=16)).ranked, key=lambda t: t.number
        )
        return torch.stack([sound.latent(take.id) for take in takes])

    roomy = latents()
    torch.cuda.empty_cache()
    before = torch.cuda.memory_stats()["num_ooms"]
    total = torch.cuda.get_device_properties(0).total_memory
    torch.cuda.set_per_process_memory_fraction(3 * 2**30 / total)
    try:
        cramped = latents()
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert torch.cuda.memory_stats()["num_ooms"] > before
    assert (cramped - roomy).norm() / roomy.norm() < 0.02


def test_the_sampling_loop_never_waits_for_the_device(checkpoint, gpu):
    want = load_file(FIXTURES / "expected/l.safetensors")
    texts = [want["dit.text"], want["dit.empty"]]
    source = with_texts(load_ezaudio(checkpoint("l"), gpu), texts, Sampling(steps=4)).source
    x, modes = torch.randn(2, *source.shape), iter(["error", "error", "error", "default"])
    try:
        source.advance(
            x, range(4), lambda _: x, Meter(lambda: torch.cuda.set_sync_debug_mode(next(modes)))
        )
    finally:
        torch.cuda.set_sync_debug_mode("default")


def test_the_vae_agrees_with_the_authors(checkpoint, gpu):
    want = load_file(FIXTURES / "expected/l.safetensors", "cuda")
    decoded = load_ezaudio(checkpoint("l"), gpu).codec.load().decode(want["vae.latent"])
    assert (decoded - want["vae.decoded"]).norm() < 5e-3 * want["vae.decoded"].norm()  # TF32
