"""EzAudio against tensors that the authors' code computed from the same weights."""

import math
import shutil
from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors import safe_open
from safetensors.torch import load_file
from support.checkpoints import FIXTURES
from support.toys import RUNTIME, clips_of, noise, toy_sound, with_texts

import score_audio
from score_audio.audio.clip import Clip
from score_audio.audio.guide import Guide
from score_audio.audio.reading import read_audio
from score_audio.diffusion.solvers import Meter
from score_audio.editing.steering import steered
from score_audio.errors import ScoreError
from score_audio.export.metadata import read_record
from score_audio.ezaudio import schedule
from score_audio.ezaudio.controlnet import energy_of
from score_audio.ezaudio.model import load_ezaudio
from score_audio.ezaudio.source import describe
from score_audio.ezaudio.transformer import Known
from score_audio.models import MODELS
from score_audio.search.rendering import Renderer
from score_audio.settings import Sampling
from score_audio.takes.take import TakeId

SIZES = ["tiny", *(pytest.param(size, marks=pytest.mark.full) for size in ("l", "xl"))]


def expected(size):
    return load_file(FIXTURES / f"expected/{size}.safetensors")


def assert_matches(actual, wanted):
    torch.testing.assert_close(actual, wanted, atol=1e-4, rtol=0)


@pytest.fixture(scope="module")
def tiny(checkpoint):
    return load_ezaudio(checkpoint("tiny"), RUNTIME)


def tiny_sound(tiny, **settings):
    tensors = expected("tiny")
    texts = [tensors["sample.text"], tensors["sample.empty"]]
    return with_texts(tiny, texts, Sampling(**settings))


@pytest.mark.parametrize("size", SIZES)
def test_transformer_parity(size, checkpoint):
    want = expected(size)
    model = load_ezaudio(checkpoint(size), RUNTIME).transformer.load()
    texts = [model.read(want["dit.text"]), model.read(want["dit.empty"])]
    modulation = model.modulate(want["dit.t"].reshape(1))[0]
    prompted, empty = model(want["dit.x"], modulation, texts)
    assert_matches(prompted, want["dit.v_text"])
    assert_matches(empty, want["dit.v_empty"])
    known = Known(want["inpaint.known"], want["inpaint.regenerate"].reshape(1, 1, -1))
    assert_matches(model(want["dit.x"], modulation, texts[:1], known)[0], want["inpaint.v_text"])


@pytest.mark.parametrize("size", SIZES[:2])
def test_controlnet_parity(size, checkpoint):
    given, want = expected(size), expected(f"controlnet-{size}")
    guide = Guide(recording=Clip(want["guide"][None] / 32768, 24_000))
    assert_matches(energy := energy_of(guide, len(want["guide"])), want["energy"])
    for precision, tolerance in (("fp32", 1e-4), ("fp16", 0.03)):
        model = load_ezaudio(checkpoint(size), RUNTIME, precision).control.transformer.load()
        texts = [model.read(given["dit.text"]), model.read(given["dit.empty"])]
        modulation = model.modulate(given["dit.t"].reshape(1))[0]
        both = model(given["dit.x"], modulation, texts, None, model.dtype, energy)
        wanted = torch.stack([want["v_text"], want["v_empty"]])
        torch.testing.assert_close(both, wanted, atol=tolerance, rtol=0)


def test_a_controlnet_beside_a_model_of_another_size_is_not_called_damaged(checkpoint, tmp_path):
    shutil.copy(checkpoint("tiny").parents[1] / "controlnet/s3_l_energy.pt", tmp_path)
    model = load_ezaudio(shutil.copy(MODELS["mini"].file, tmp_path), RUNTIME)
    with pytest.raises(ScoreError, match="is for EzAudio-L, not generator"):
        _ = model.control


@pytest.mark.download
def test_the_controlnet_steers_with_its_authors_settings_and_replays(
    checkpoint, tmp_path, monkeypatch
):
    options = {"model": checkpoint("tiny"), "clap": "mini", "method": "naive", "schedule": "full"}
    options["seconds"] = 2
    early, late = (
        score_audio.generate("rain", hits=[hit], steer="controlnet", **options).best
        for hit in (0.2, 0.7)
    )
    assert abs(early.audio - late.audio).max() > 0.01
    recipe = read_record(file := late.export(tmp_path))["recipe"]
    assert [recipe[name] for name in ("steps", "guidance", "rescale")] == [50, 3.5, 0]
    monkeypatch.setenv("SCORE_AUDIO_STORE", str(tmp_path / "empty"))
    again = score_audio.replay(file, model=options["model"])
    assert read_audio(again).samples.equal(read_audio(file).samples)


@pytest.mark.download
def test_a_short_controlled_take_is_the_start_of_one_of_ten_seconds(checkpoint):
    model, guide = load_ezaudio(checkpoint("tiny"), RUNTIME), Guide(recording=noise(1))

    def take(seconds):
        sound = steered(
            describe(model, "rain", {"seconds": seconds, "steps": 2}), guide, "controlnet"
        )
        return Renderer(sound, RUNTIME).clip(TakeId(0, 0)).samples

    assert take(1.5).equal(take(10)[:, :36_000])


@pytest.mark.download
def test_a_controlled_take_of_0_3_0_replays_at_its_own_length(checkpoint, tmp_path):
    file = FIXTURES.with_name("version-3") / "controlled.flac"
    again = score_audio.replay(file, tmp_path, model=checkpoint("tiny"))
    torch.testing.assert_close(*(read_audio(f).samples for f in (file, again)), atol=1e-3, rtol=0)


@pytest.mark.parametrize("size", SIZES[:2])
def test_vae_parity(size, checkpoint):
    want = expected(size)
    vae = load_ezaudio(checkpoint(size), RUNTIME).codec.load()
    assert_matches(vae.decode(want["vae.latent"]), want["vae.decoded"])
    assert_matches(vae.encoder(want["vae.audio"]), want["vae.encoded"])
    assert_matches(vae.encode(want["vae.audio"]), want["vae.encoded"][:, :128])


@pytest.mark.parametrize("size", SIZES[:1])
@pytest.mark.download
def test_sampling_parity(size, tiny):
    want = expected(size)
    with safe_open(FIXTURES / "expected/tiny.safetensors", "pt") as file:
        given = file.metadata()
    seconds = want["sample.audio"].shape[-1] / 24_000
    numbers = (float(given[name]) for name in ("cfg", "rescale", "eta"))
    sampling = Sampling(seconds, int(given["steps"]), *numbers)
    sound = describe(tiny, given["prompt"], sampling)
    source, encoded = sound.source, sound.generator.encoded()  # through the real flan-t5-small
    assert_matches(encoded[0], want["sample.text"])
    assert_matches(encoded[1], want["sample.empty"])
    assert schedule.timesteps(sampling) == want["sample.timesteps"].tolist()
    noise = want["sample.noise"]
    state = source.advance(noise[0], range(sampling.steps), lambda i: noise[i + 1], Meter())
    assert_matches(state.x, want["sample.latent"])
    assert_matches(source.decode(state.clean), want["sample.audio"])


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize(("precision", "tolerance"), [("fp16", 0.005), ("bf16", 0.03)])
def test_half_precision_is_close_and_keeps_the_stream_in_fp32(
    size, precision, tolerance, checkpoint
):
    want = expected(size)
    model = load_ezaudio(checkpoint(size), RUNTIME, precision).transformer.load()
    streams = []
    for block in model.blocks:
        block.register_forward_hook(lambda _, __, output: streams.append(output.dtype))
    modulation = model.modulate(want["dit.t"].reshape(1))[0]
    (velocity,) = model(want["dit.x"], modulation, [model.read(want["dit.text"])])
    error = (velocity - want["dit.v_text"]).norm() / want["dit.v_text"].norm()
    print(f"{size} {precision}: relative error {error:.1e}")
    assert 1e-5 < error < tolerance
    assert set(streams) == {torch.float32}


def test_every_step_count_gives_finite_audio(tiny):
    """It is the schedule that fails at some counts, so the sweep uses a quick toy denoiser."""
    for steps in range(1, 201):
        sampling = Sampling(steps=steps)
        times, signal = schedule.timesteps(sampling), schedule.signal_levels(sampling)
        assert len(set(times)) == steps
        assert times[0] == 999
        assert signal == sorted(set(signal))
        sound = toy_sound(steps=steps)
        sound.source.signal = signal
        assert sound.clip(TakeId(0, 0)).samples.isfinite().all()
    for steps in (1, 2, 6, 10, 13, 20, 25, 61, 122, 200):
        clip = tiny_sound(tiny, seconds=0.5, steps=steps).clip(TakeId(0, 0))
        assert clip.samples.isfinite().all()


@pytest.mark.parametrize("model", ["tiny", "mini_model"])
@pytest.mark.parametrize(
    ("seconds", "samples"),
    [(0.5, 12_000), (3.375, 81_000), (8, 192_000), (10, 240_000), (0.5001, 12_002)],
)
def test_length_is_exact(model, seconds, samples, request):
    sound = tiny_sound(request.getfixturevalue(model), seconds=seconds, steps=1)
    assert sound.clip(TakeId(0, 0)).samples.shape == (1, samples)


@given(st.floats(0.5, 10))
def test_the_latent_covers_any_length(tiny, seconds):
    source = tiny_sound(tiny, seconds=seconds).source
    assert 0 <= source.shape[1] * 480 - round(seconds * 24_000) < 480


@pytest.mark.parametrize("seconds", [20, 0.4, math.nan])
def test_other_lengths_name_the_limit(seconds):
    with pytest.raises(ScoreError, match=r"0\.5 to 10 s"):
        Sampling(seconds=seconds)


def test_batch_size_does_not_change_takes(tiny):
    takes = [TakeId(5, index) for index in range(5)]
    alone, together = (
        clips_of(tiny_sound(tiny, seconds=0.5, steps=8), takes, batch_size=size) for size in (1, 3)
    )
    for take in takes:
        assert_matches(alone[take].samples, together[take].samples)
    assert not torch.allclose(alone[takes[0]].samples, alone[takes[1]].samples, atol=1e-3)


@pytest.mark.download
def test_avoid_steers_only_guided_takes(tiny):
    def take(avoid, guidance):
        sound = Renderer(describe(tiny, "rain", Sampling(0.5, 2, guidance), avoid), RUNTIME)
        latent = sound.latent(TakeId(0, 0))
        return sound.denoiser_calls / 2, latent

    (guided_calls, plain), (_, avoiding) = take("", 5), take("thunder and wind", 5)
    assert not torch.allclose(plain, avoiding, atol=1e-2)
    assert (guided_calls, take("thunder", 1)[0]) == (2, 1)


@pytest.mark.parametrize(
    ("prompt", "avoid", "message"),
    [
        (" \n", "", "empty"),
        ("rain " * 100, "", "101 tokens.*at most 100"),
        ("rain", "wind " * 150, "at most 100"),
        ("rain " * 10**6, "", "limit is 2000"),
    ],
    ids=["empty", "long", "long avoid", "huge"],
)
@pytest.mark.download
def test_unreadable_prompts_are_refused(tiny, prompt, avoid, message):
    with pytest.raises(ScoreError, match=message):
        describe(tiny, prompt, replace(tiny.defaults, steps=1), avoid)
