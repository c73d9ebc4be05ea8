"""Quick takes: their steps, their solver, and where they are the default."""

import json
import math
from dataclasses import replace
from itertools import pairwise

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.toys import RUNTIME, mixed, toy_judges

import score_audio
from score_audio.audio.reading import read_audio
from score_audio.cli import main
from score_audio.diffusion.noise import keyed_noise, noise_level
from score_audio.diffusion.solvers import Meter, solve
from score_audio.export.metadata import read_record
from score_audio.ezaudio import schedule, text
from score_audio.ezaudio.source import describe
from score_audio.runtime.store import Store
from score_audio.search.driver import search
from score_audio.search.rendering import Renderer
from score_audio.settings import Plan, Sampling
from score_audio.takes.take import TakeId

QUICK = Sampling(schedule="quick")
SHORT = {"seconds": 0.5, "steps": 12, "schedule": "quick"}


def test_a_default_take_costs_45_calls_and_ends_on_the_authors_50_steps(mini_model):
    assert sum(schedule.calls_by_step(QUICK)) == 45
    authors = schedule.signal_levels(Sampling(steps=50))
    late = [(a, b) for a, b in pairwise(authors) if b > 0.75]
    for model_defaults in (Sampling(), mini_model.defaults, mini_model.inpainting):
        levels = schedule.signal_levels(model_defaults.given({"schedule": "quick"}))
        assert [(a, b) for a, b in pairwise(levels) if b > 0.75] == late


@given(st.integers(1, 200), st.sampled_from([1, 5]))
def test_any_quick_schedule_rises_from_noise_and_costs_no_more_than_the_full_one(steps, guidance):
    full = Sampling(steps=steps, guidance=guidance)
    levels = schedule.signal_levels(quick := replace(full, schedule="quick"))
    assert (levels[0], levels[-1]) == (0, 1)
    assert all(a < b for a, b in pairwise(levels))
    assert sum(schedule.calls_by_step(quick)) <= sum(schedule.calls_by_step(full))
    times = [t for t in schedule.timesteps(quick) if schedule.training_signal()[t] > 0.75]
    assert all(a - b <= math.ceil(1000 / min(steps, 50)) for a, b in pairwise(times))


def gaussian_take(sampling, spread, second_order, size=40_000):
    """Its start, and where the exact denoiser of a Gaussian takes it."""
    signal = schedule.signal_levels(sampling)

    def denoiser(x, step):
        a, n = signal[step], noise_level(signal[step])
        return a * n * (1 - spread**2) * x / ((a * spread) ** 2 + n**2)

    def noise(step):
        return keyed_noise([size], str(step))

    path = noise("start"), signal, range(len(signal) - 1), sampling.eta, noise
    return path[0], solve(denoiser, *path, Meter(), second_order).clean


@pytest.mark.parametrize("eta", [0, 0.5, 1])
@pytest.mark.parametrize("spread", [1, 3])
def test_a_quick_take_has_a_gaussians_spread_as_nearly_as_a_full_one(spread, eta):
    def error(sampling, second_order):
        _, take = gaussian_take(replace(sampling, eta=eta), spread, second_order)
        return abs(float(take.std()) / spread - 1)

    assert error(QUICK, True) < error(Sampling(), False) + 0.005
    assert error(QUICK, True) < error(QUICK, False) / 2


def test_twice_the_steps_leave_a_quarter_of_the_error():
    def error(steps):
        signal = torch.linspace(-2, 2, steps + 1, dtype=torch.float64).mul(2).sigmoid().sqrt()
        size = ((3 * signal) ** 2 + 1 - signal**2).sqrt()  # of a Gaussian of spread 3, under noise

        def denoiser(x, step):
            return signal[step] * noise_level(signal[step]) * -8 * x / size[step] ** 2

        path = size[:1], signal.tolist(), range(steps), 0, lambda _: 0
        return abs(float(solve(denoiser, *path, Meter(), second_order=True).x - size[-1]))

    assert error(40) / error(80) == pytest.approx(4, rel=0.15)


def test_a_take_is_the_same_wherever_it_was_stopped_on_the_way(mini_model):
    take, latents = TakeId(0, 0), []
    for keep in ((), (1, 5, 9)):
        sound = Renderer(describe(mini_model, "rain", SHORT), RUNTIME)
        (made,) = sound.render([take], keep)
        assert made.calls == sum(sound.source.step_costs) == 12 + 9
        latents.append(sound.latent(take))
    torch.testing.assert_close(*latents, atol=1e-4, rtol=0)


@pytest.mark.parametrize("method", ["refine", "evosearch", "best-of-n"])
def test_the_budget_counts_quick_takes(method, mini_model):
    sound = Renderer(describe(mini_model, "rain", SHORT), RUNTIME)
    takes = search(sound, mixed(toy_judges()), Plan(method, 6))
    assert 4.5 * 21 < takes.search.nfe == sound.denoiser_calls <= 6 * 21


@pytest.mark.download
def test_quick_is_the_default_and_either_kind_replays(tmp_path, monkeypatch):
    command = ["generate", "rain", "--model", "mini", "--takes", "1", "--seconds", "0.5", "--out"]
    for name, flags, calls in (("quick", [], 45), ("full", ["--schedule", "Full"], 40)):
        assert main([*command, str(tmp_path / name), *flags]) == 0
        assert json.loads((tmp_path / name / "takes.json").read_bytes())["nfe"] == calls
        (file,) = (tmp_path / name).glob("*.wav")
        assert read_record(file)["recipe"].get("schedule", "full") == name
        same = score_audio.generate("rain", model="mini", takes=1, seconds=0.5, schedule=name)
        assert same.denoiser_calls == 0
        with monkeypatch.context() as elsewhere:
            elsewhere.setenv("SCORE_AUDIO_STORE", str(tmp_path / f"store {name}"))
            again = read_audio(score_audio.replay(file)).samples
        torch.testing.assert_close(again, read_audio(file).samples, atol=1e-4, rtol=0)
    assert score_audio.generate("rain", model="mini", takes=2, seconds=0.5).denoiser_calls == 45
    with pytest.raises(score_audio.ScoreError, match="must be quick or full"):
        score_audio.generate("rain", schedule="fast")


def test_t5_reads_each_text_once_whatever_else_changes(mini_model, monkeypatch, tmp_path):
    read, encode = [], text.encode
    monkeypatch.setattr(text, "encode", lambda new, *more: read.extend(new) or encode(new, *more))

    def encoded(prompt, avoid="", **settings):
        return describe(mini_model, prompt, settings, avoid, Store(tmp_path)).generator.encoded()

    first = encoded("rain")
    assert all(map(torch.equal, first, encoded("rain", seconds=1, guidance=4)))
    assert not torch.equal(first[1], encoded("rain", "a dog")[1])
    encoded("a dog")
    assert read == ["rain", "", "a dog"]
    monkeypatch.setattr(text, "encoder_version", lambda *_: ["other weights"])
    encoded("rain", guidance=1)
    assert read[3:] == ["rain"]
