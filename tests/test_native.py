"""ComfyUI's own audio models as sources, at a small size, with the host imported in-process."""

import importlib
import statistics
import sys
from functools import cache
from types import ModuleType, SimpleNamespace

import pytest
import torch
from support.comfy import HOST, ROOT
from support.needs import missing
from support.toys import RUNTIME, FormulaJudge, clips_of, editing, noise

from score_audio.audio.guide import Guide
from score_audio.diffusion.noise import keyed_noise
from score_audio.editing.steering import steered
from score_audio.errors import ScoreError
from score_audio.rewards.composite import single
from score_audio.search.driver import search
from score_audio.search.rendering import Renderer
from score_audio.settings import METHODS, Extend, Loop, Plan, Replace, Vary
from score_audio.takes.take import TakeId

pytestmark = [pytest.mark.native, pytest.mark.host]

RATES = {"Stable Audio Open": 44_100, "Stable Audio 3": 44_100, "ACE-Step": 44_100}
RATES |= {"ACE-Step 1.5": 48_000}
every_model = pytest.mark.parametrize("name", RATES)
FIRST = TakeId(3, 0)


@pytest.fixture(scope="module")
def host():
    if not (HOST / "main.py").exists():
        missing("ComfyUI: run scripts/dev.py setup, or set COMFYUI_PATH")
    sys.path.append(str(HOST))
    importlib.import_module("comfy.cli_args").args.cpu = True
    # The pack under a name of its own, as the host loads it, but sharing these tests' library.
    for package, folder in (("pack", ROOT), ("pack.nodes", ROOT / "nodes")):
        sys.modules[package] = ModuleType(package)
        sys.modules[package].__path__ = [str(folder)]
    library = {f"pack.{k}": v for k, v in sys.modules.items() if k.startswith("score_audio")}
    sys.modules.update(library)
    small = importlib.import_module("support.small_models")
    with torch.inference_mode():
        yield SimpleNamespace(
            small=small,
            build=cache(lambda name: small.MODELS[name]()),
            native=importlib.import_module("pack.nodes.native"),
            samplers=importlib.import_module("comfy.samplers"),
            decode=importlib.import_module("comfy_extras.nodes_audio").vae_decode_audio,
        )
    sys.path.remove(str(HOST))


def describe(host, name="Stable Audio 3", sampler="euler", cfg=1.0, model=None, **changes):
    """An 8-step schedule, as the distilled models use."""
    small = host.build(name)
    guider = host.samplers.CFGGuider(model or small.model)
    guider.set_conds(small.conditioning("rain"), small.conditioning(""))
    guider.set_cfg(cfg)
    schedule = small.model.get_model_object("model_sampling")
    inputs = {
        "guider": guider,
        "sampler": host.samplers.sampler_object(sampler) if isinstance(sampler, str) else sampler,
        "sigmas": host.samplers.calculate_sigmas(schedule, "simple", 8),
        "latent": small.latent,
        "vae": small.vae,
    }
    return Renderer(host.native.HostModel(**inputs | changes).sound("rain", "g"), RUNTIME)


def assert_close(found, wanted, tolerance=1e-4):
    assert (found - wanted).norm() < tolerance * wanted.norm()


@every_model
@pytest.mark.parametrize(("sampler", "cfg"), [("euler", 3.0), ("lcm", 1.0)])
def test_a_take_equals_the_hosts_own_on_the_same_noise(host, name, sampler, cfg):
    sound = describe(host, name, sampler, cfg)
    source = sound.sound.generator
    start, *later = (
        keyed_noise(source.shape, f"{FIRST} {key}")[None] for key in ["start", *range(8)]
    )
    options = {"noise_sampler": lambda *_: later.pop(0)} if sampler == "lcm" else {}
    theirs = source.guider.sample(
        start, torch.zeros_like(start), host.samplers.ksampler(sampler, options), source.sigmas
    )
    assert_close(sound.latent(FIRST), theirs[0])
    audio, clip = host.decode(source.vae, {"samples": theirs}), sound.clip(FIRST)
    assert_close(clip.samples, audio["waveform"][0], 0.01)  # one decoder adds a little noise
    assert (len(clip.samples), clip.sample_rate) == (2, RATES[name])
    assert (sound.denoiser_calls, sound.sound.recipe.model) == (16 if cfg > 1 else 8, name)


@every_model
def test_any_model_is_steered_onto_hits_with_any_sampler(host, name):
    free = describe(host, name, "dpmpp_2m")
    take = free.clip(FIRST)
    assert free.sound.generator.seconds == pytest.approx(take.seconds, abs=0.1)
    guide = Guide((round(take.seconds / 2, 2),))
    timed = Renderer(steered(free.sound, guide), RUNTIME)
    clip = timed.clip(FIRST)
    before, after = clip.samples.split(round(guide.hits[0] * clip.sample_rate), 1)[:2]
    assert (clip.samples.shape, after.std() > 3 * before.std()) == (take.samples.shape, True)
    assert free.denoiser_calls < timed.denoiser_calls < 2 * free.denoiser_calls
    with pytest.raises(ScoreError, match="for EzAudio-L"):
        steered(free.sound, guide, "controlnet")


def resumed_and_unbroken(host, name, sampler):
    broken, whole = (describe(host, name, sampler, cfg=2.0) for _ in range(2))
    broken.render([FIRST], keep=[1, 4, 7])
    return broken.latent(FIRST), whole.latent(FIRST)


@every_model
@pytest.mark.parametrize("sampler", ["euler", "lcm"])
def test_resumed_equals_unbroken(host, name, sampler):
    assert_close(*resumed_and_unbroken(host, name, sampler))


@pytest.mark.parametrize("name", ["Stable Audio Open", "Stable Audio 3"])
def test_every_sampler_called_forkable_resumes_exactly(host, name):
    for sampler in host.native.FORKABLE:
        assert_close(*resumed_and_unbroken(host, name, sampler))


@every_model
def test_batch_size_and_the_global_generator_change_nothing(host, name):
    takes, state = [TakeId(1, index) for index in range(3)], torch.get_rng_state()
    alone = clips_of(describe(host, name, "lcm"), takes, batch_size=1)
    assert torch.equal(state, torch.get_rng_state())
    with torch.random.fork_rng():
        torch.rand(1)
        sound = describe(host, name, "lcm")
        together = clips_of(sound, takes, batch_size=3)
    assert all(torch.equal(alone[take].samples, together[take].samples) for take in takes)
    assert sound.denoiser_calls == 3 * 8


@pytest.mark.parametrize(("sampler", "cfg"), [("euler", 1.0), ("heun", 1.0), ("heun", 3.0)])
def test_the_cost_is_the_models_real_calls(host, sampler, cfg):
    sound, rows = describe(host, sampler=sampler, cfg=cfg), []
    network = sound.sound.generator.model.diffusion_model
    with network.register_forward_hook(lambda _, __, output: rows.append(len(output))):
        sound.latent(FIRST)
    assert sound.denoiser_calls == sum(rows) == (8 if sampler == "euler" else 15) * min(cfg, 2)


def roughness(sign=1):
    return single(FormulaJudge(f"x{sign}", lambda x: sign * x.diff().norm() / x.norm()))


@every_model
@pytest.mark.parametrize("method", sorted(set(METHODS) - {"naive"}))
def test_every_method_runs_within_its_budget_and_children_differ_under_euler(host, name, method):
    takes = search(describe(host, name), roughness(), Plan(method, 6))
    assert len({take.reward for take in takes.usable}) == len(takes.ranked) >= 6
    assert takes.search.nfe == takes.search.nfe_done <= 6 * 8
    assert any(take.round for take in takes.usable) == (method != "best-of-n")


@pytest.mark.parametrize("method", ["refine", "evosearch"])
@pytest.mark.parametrize("sampler", ["euler", "lcm"])
def test_search_raises_a_reward(host, method, sampler):
    """From the same founders, the last round goes up for a reward and down for its opposite."""
    sound, ends = describe(host, sampler=sampler), []
    sound.source.decode = lambda clean: clean.flatten(1)[:, None]  # an untrained VAE is chaotic
    for sign in (1, -1):
        judge = FormulaJudge(f"x{sign}", lambda x, sign=sign: sign * x.mean())
        ends.append([])
        for seed in range(3):
            takes = search(sound, single(judge), Plan(method, 10, seed, matched=False)).usable
            ends[-1].append(sign * statistics.mean(take.reward for take in takes if take.round))
    assert all(up > down for up, down in zip(*ends, strict=True))


@pytest.mark.parametrize("sampler", ["uni_pc", "dpm_fast", "dpmpp_2m"])
def test_a_child_of_the_last_step_is_fully_denoised(host, sampler):
    constant = host.build("Stable Audio 3").model.clone()
    constant.set_model_sampler_post_cfg_function(lambda step: torch.ones_like(step["denoised"]))
    latent = describe(host, sampler=sampler, model=constant).latent(FIRST.child(7, 0))
    assert_close(latent, torch.ones_like(latent))


@pytest.mark.parametrize("name", ["Stable Audio Open", "Stable Audio 3"])
def test_a_child_starts_where_the_host_would_start_from_its_parent(host, name):
    sound, child = describe(host, name), FIRST.child(5, 0)
    source, fresh = sound.sound.generator, keyed_noise(sound.source.shape, f"{child} start")
    theirs = source.guider.sample(
        fresh[None], sound.latent(FIRST)[None], source.sampler, source.sigmas[5:]
    )
    assert_close(sound.latent(child), theirs[0])


@pytest.mark.parametrize(
    ("sampler", "options"),
    [
        ("dpmpp_2m", {}),
        ("dpmpp_2m_sde", {}),
        ("dpm_fast", {}),
        ("euler", {"s_churn": 1.0}),
        ("lcm", {"s_noise_end": 0.5}),
    ],
)
def test_a_sampler_that_cannot_resume_is_refused_by_name_only_where_it_must(host, sampler, options):
    def sound():
        return describe(host, "Stable Audio Open", host.samplers.ksampler(sampler, options))

    for plan in (Plan("best-of-n", 2), Plan("refine", 5)):
        first, again = (search(sound(), roughness(), plan) for _ in range(2))
        assert first.ranked == again.ranked
        assert first.search.nfe == first.search.nfe_done
    refused = sound()
    with pytest.raises(ScoreError, match=f"sampler {sampler} cannot.*Best-of-N"):
        search(refused, roughness(), Plan("evosearch"))
    assert refused.denoiser_calls == 0


@pytest.mark.parametrize(("owner", "method"), [("guider", "sample"), ("vae", "decode")])
def test_out_of_memory_gets_a_message_and_the_next_run_is_right(host, owner, method, monkeypatch):
    def out_of_memory(*_, **__):
        raise torch.OutOfMemoryError("Allocation on device")

    sound = describe(host)
    with monkeypatch.context() as patch:
        patch.setattr(getattr(sound.sound.generator, owner), method, out_of_memory)
        with pytest.raises(ScoreError, match="Out of memory"):
            sound.clip(FIRST)
    assert torch.equal(sound.clip(FIRST).samples, describe(host).clip(FIRST).samples)


def test_loras_and_model_patches_are_in_force(host):
    plain = host.build("Stable Audio 3").model
    with_lora, patched = plain.clone(), plain.clone()
    key = "diffusion_model.transformer.project_out.weight"
    lora = {"out.lora_up.weight": torch.ones(256, 1), "out.lora_down.weight": torch.eye(1, 64)}
    assert with_lora.add_patches(sys.modules["comfy.lora"].load_lora(lora, {"out": key})) == [key]
    patched.set_model_sampler_post_cfg_function(lambda step: torch.ones_like(step["denoised"]))
    before, loraed, constant, after = (
        describe(host, model=model).latent(FIRST) for model in (plain, with_lora, patched, plain)
    )
    assert (loraed - before).norm() > 0.1 * before.norm()
    assert_close(constant, torch.ones_like(constant))
    assert torch.equal(before, after)


def test_a_long_clip_is_scored_whole(host):
    latent = {"samples": torch.zeros(1, 64, 540)}
    judge = FormulaJudge("x", lambda x: x.std())
    takes = search(describe(host, "Stable Audio Open", latent=latent), single(judge), Plan("naive"))
    assert (round(takes.audio(takes.best).seconds), judge.scored) == (25, 3)


@every_model
def test_vary_runs_from_a_near_copy_to_a_new_take_at_the_sources_length(host, name):
    recording = noise(0.7, 32_000)
    likeness, like = [], describe(host, name).sound.generator.like
    (_, latent), (_, again) = (like(recording.scaled(0.9 / recording.peak)) for _ in range(2))
    for strength in (0, 0.7, 1):
        varied = editing(describe(host, name), recording, Vary(strength))
        pair = varied.latent(FIRST).flatten(), latent.flatten()
        likeness.append(-float(torch.dist(*pair)))
        assert varied.clip(FIRST).samples.shape == (2, round(0.7 * RATES[name]))
    assert likeness[0] > likeness[1] > likeness[2]
    assert torch.equal(latent, again)


@pytest.mark.parametrize("edit", [Replace(0.1, 0.2), Extend(1), Loop(0.2)], ids=lambda e: e.mode)
def test_inpainting_is_refused_by_name(host, edit):
    with pytest.raises(ScoreError, match=f"Stable Audio 3 cannot {edit.mode}"):
        editing(describe(host), noise(), edit)


def test_wrong_wiring_gets_a_clear_refusal(host):
    nested = sys.modules["comfy.nested_tensor"].NestedTensor([torch.zeros(1, 8, 4)] * 2)
    for changes, message in [
        ({"model": host.small.image_model()}, "Flux is not an audio model"),
        ({"latent": {"samples": nested}}, "nested"),
        ({"latent": {"samples": torch.ones(1, 256, 4)}}, "not empty.*Edit Sound"),
        ({"latent": {"samples": torch.zeros(1, 4, 8, 8)}}, "another kind of model"),
        ({"latent": {"samples": torch.zeros(1, 256, 7000)}}, "600 s"),
        ({"vae": host.build("Stable Audio Open").vae}, "VAE does not belong to Stable Audio 3"),
        ({"sigmas": torch.tensor([1, 0.5])}, "fall steadily to 0"),
        ({"sigmas": torch.tensor([14, 0.5, 0])}, "from 1 at most"),
        ({"sigmas": torch.tensor([])}, "steps in sigmas must be from 1 to 200"),
    ]:
        with pytest.raises(ScoreError, match=message):
            describe(host, **changes)
