"""The shortcuts that make EzAudio quicker give what the plain way gives."""

import pytest
import torch
from safetensors.torch import load_file
from support.checkpoints import FIXTURES
from support.toys import RUNTIME, clips_of, with_texts

from score_audio.diffusion.noise import keyed_noise
from score_audio.diffusion.solvers import Meter
from score_audio.errors import ScoreError
from score_audio.ezaudio import decoding, transformer
from score_audio.ezaudio.model import load_ezaudio
from score_audio.runtime.devices import Runtime
from score_audio.settings import Sampling
from score_audio.takes.take import founders


def sound_of(model, steps=3):
    tensors = load_file(FIXTURES / "expected/tiny.safetensors")
    texts = [tensors["sample.text"], tensors["sample.empty"]]
    return with_texts(model, texts, Sampling(0.5, steps))


@pytest.mark.parametrize("frames", [1, 81, 175])
def test_decoding_in_chunks_equals_decoding_in_one_piece(frames, checkpoint, monkeypatch):
    monkeypatch.setattr(decoding, "_CPU_CHUNK_VALUES", 2**13)
    vae = load_ezaudio(checkpoint("tiny"), RUNTIME).codec.load()
    latent = keyed_noise((2, 128, frames), "")
    torch.testing.assert_close(vae.decode(latent), vae.decoder(latent), atol=1e-6, rtol=0)


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this torch has no oneDNN")
@pytest.mark.parametrize("shape", [(1, 1, 8), (2, 25, 64), (17, 100, 256)])
def test_the_product_for_amd_processors_equals_the_plain_one(shape, monkeypatch):
    monkeypatch.setattr(transformer, "_PREFERS_ONEDNN", True)
    x, weight, bias = (keyed_noise(size, str(size)) for size in (shape, (48, shape[-1]), (48,)))
    found = transformer.multiply(x, weight, bias)
    torch.testing.assert_close(found, x @ weight.T + bias, atol=1e-4, rtol=0)


def test_a_take_that_overflows_fp16_is_redone_in_fp32_and_the_others_are_left(checkpoint):
    stages, ticks = [], []

    class Listening(Runtime):
        def progress(self, stage, done, total):
            stages.append(stage)

    half, full = (load_ezaudio(checkpoint("tiny"), Listening("cpu"), p) for p in ("fp16", "fp32"))
    x, fresh = keyed_noise((2, 3, 128, 25), "")

    def run(model):
        meter = Meter(lambda: ticks.append(1))
        return sound_of(model).source.advance(x, range(3), lambda _: fresh, meter).x

    def overflow_take_1(_, __, output):
        """Harmless in fp32, and infinite in fp16. Rows 1 and 4 are its two branches."""
        rows = [1, 4] if len(output) == 6 else slice(None)
        output[rows] = output[rows] * 2**18 / 2**18

    plain = run(half)
    assert stages == []
    half.transformer.module.mid_block.mlp.register_forward_hook(overflow_take_1)
    found, wanted = run(half), run(full)
    assert (stages, len(ticks)) == (["Redoing a take in fp32"] * 3, 9)
    assert torch.equal(found[[0, 2]], plain[[0, 2]])
    assert (found[1] - wanted[1]).norm() < 0.005 * wanted[1].norm()
    assert not torch.equal(found[1], plain[1])


def test_the_sampling_loop_reads_no_value_back_from_the_device(checkpoint):
    """A meta tensor has no values, so any read would raise."""
    model = load_ezaudio(checkpoint("tiny"), RUNTIME, "fp16")
    prompted = sound_of(model).sound.generator
    assert prompted._texts
    model.transformer.device = torch.device("meta")
    x = torch.zeros(2, *prompted.source.shape)
    assert prompted._solve(x, range(3), lambda _: x, Meter(), None, torch.float16).x.is_meta


@pytest.mark.parametrize(("gigabytes", "takes"), [(0.2, 1), (3, 8), (6, 16), (80, 16)])
def test_a_gpus_batch_follows_its_free_memory_up_to_a_cap(gigabytes, takes, monkeypatch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (gigabytes * 1e9, 80e9))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda _: 0)
    assert Runtime("cuda").batch_size(123_000_000) == takes  # EzAudio-L's, at 10 s
    assert Runtime("cuda").batch_size(2**30) <= 2


def audio_of(model):
    clips = clips_of(sound_of(model), founders(0, 5), batch_size=3)
    return torch.stack([clip.samples for clip in clips.values()])


@pytest.mark.full
def test_compiled_takes_equal_plain_ones(checkpoint):
    plain, compiled = (load_ezaudio(checkpoint("tiny"), RUNTIME, compiled=c) for c in (False, True))
    torch.testing.assert_close(audio_of(compiled), audio_of(plain), atol=1e-4, rtol=0)


def test_a_compiler_that_does_not_work_is_named(checkpoint, monkeypatch):
    def without_triton(*_, **__):
        raise RuntimeError("Cannot find a working triton installation")

    monkeypatch.setattr("torch._inductor.compile_fx.compile_fx", without_triton)
    with pytest.raises(ScoreError, match=r"triton.*Turn compile off"):
        audio_of(load_ezaudio(checkpoint("tiny"), RUNTIME, compiled=True))
