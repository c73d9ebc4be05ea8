"""One of ComfyUI's own audio models, with its guider, sampler and sigmas bound."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from inspect import signature
from itertools import pairwise
from typing import Any

import comfy.sample
import torch
import torch.nn.functional as F
from comfy.k_diffusion import sampling as k_diffusion
from comfy.model_patcher import create_model_options_clone
from comfy.model_sampling import CONST
from comfy.patcher_extension import WrappersMP, add_wrapper
from comfy.samplers import ksampler
from comfy_extras.nodes_audio import vae_decode_audio
from torch import Tensor

from ..score_audio.audio.clip import Clip, check_size
from ..score_audio.diffusion.noise import State, StepNoise
from ..score_audio.diffusion.recipe import HostGraph, Recipe
from ..score_audio.diffusion.solvers import Meter
from ..score_audio.diffusion.source import HOST_JUDGING_CALLS, Sound, Source
from ..score_audio.errors import ScoreError, require_count
from ..score_audio.settings import STEPS, check_prompt

# These carry nothing but x from step to step, and draw noise at most once in each.
FORKABLE = (
    "euler", "euler_ancestral", "euler_cfg_pp", "euler_ancestral_cfg_pp", "lcm", "ddpm",
    "heun", "dpm_2", "dpm_2_ancestral", "dpmpp_2s_ancestral",
)  # fmt: skip
TITLES = {
    "StableAudio1": "Stable Audio Open",
    "StableAudio3": "Stable Audio 3",
    "ACEStep": "ACE-Step",
    "ACEStep15": "ACE-Step 1.5",
}


class HostModel:
    def __init__(
        self, guider: Any, sampler: Any, sigmas: Tensor, latent: dict[str, Any], vae: Any
    ) -> None:
        self.guider, self.sampler, self.sigmas, self.vae = guider, sampler, sigmas.float(), vae
        self.model = guider.model_patcher.model
        self.title = TITLES.get(type(self.model).__name__, type(self.model).__name__)
        self.shape = _latent_shape(guider.model_patcher, self.title, latent, vae)
        self.sample_rate = getattr(vae, "audio_sample_rate_output", vae.audio_sample_rate)
        self.samples: int | None = None  # all that the VAE gives
        check_size("The latent", 2, self.shape[-1] * vae.upscale_ratio, vae.audio_sample_rate)

        self.schedule = guider.model_patcher.get_model_object("model_sampling")
        listed = _checked(self.sigmas.tolist(), is_flow := isinstance(self.schedule, CONST))
        shares = [1 - sigma if is_flow else 1 for sigma in listed]
        self.sizes = list(map(math.hypot, shares, listed))  # of the host's x
        self.signal = [share / size for share, size in zip(shares, self.sizes, strict=True)]
        self.sampler_name, self.is_forkable = _identify(sampler)

    def sound(self, prompt: str, graph: str, exact: str = "") -> Sound:
        settings = HostGraph(self.sampler_name, len(self.signal) - 1, graph)
        recipe = Recipe(check_prompt(prompt), self.title, settings, exact=exact)
        return Sound(recipe, self.source, generator=self)

    @property
    def seconds(self) -> float:
        return float(self.shape[-1] * self.vae.upscale_ratio / self.vae.audio_sample_rate)

    @property
    def source(self) -> Source:
        """Takes run one at a time, since ACE-Step 1.5 and some model patches mix a batch's rows."""
        return Source(
            self.shape,
            self.signal,
            self._advance,
            self._decode,
            self.sample_rate,
            takes_batches=False,
            judging_calls=HOST_JUDGING_CALLS,
        )

    def _advance(
        self, x: Tensor, steps: range, noise: StepNoise, meter: Meter, before: Tensor | None = None
    ) -> State:
        if steps.stop < len(self.signal) - 1 and not self.is_forkable:
            raise ScoreError(
                f"EvoSearch has to stop a take halfway and resume it, which the sampler "
                f"{self.sampler_name} cannot do as it is set up. Use Best-of-N or Refine, or "
                "a plain euler, euler_ancestral or lcm."
            )
        sigmas, done, clean = self.sigmas[steps.start : steps.stop + 1].clone(), 0, x

        def callback(index: int, estimate: Tensor, *_: object) -> None:
            nonlocal done, clean
            clean = estimate
            while done <= min(index, len(steps) - 1):  # adaptive samplers count their own steps
                done += 1
                meter.after_step()

        def step_noise(*_: object) -> Tensor:
            return noise(steps[done - 1]).to(clean.device)

        sampler = copy(self.sampler)
        if len(steps) == 1 and not self.is_forkable:
            sampler = ksampler("euler")  # some, such as uni_pc, do nothing with a last step alone
        if self.is_forkable and "noise_sampler" in signature(sampler.sampler_function).parameters:
            sampler.extra_options = sampler.extra_options | {"noise_sampler": step_noise}
        # Other samplers draw their own noise, from a seed that follows from the take.
        seed = int(noise(steps.start).flatten()[:4].view(torch.int32).abs().sum())
        with _seeded(seed, self.guider.model_patcher.load_device):
            inputs = self._as_noise(x, steps.start), torch.zeros_like(x), sampler, sigmas
            guider = _counting(self.guider, meter)
            output = guider.sample(*inputs, callback=callback, disable_pbar=True, seed=seed)
        callback(len(steps) - 1, clean)
        # The host hands back x over its share of signal.
        x = self.signal[steps.stop] * self.model.process_latent_in(output).cpu()
        return State(x, x if steps.stop == len(self.signal) - 1 else clean.float().cpu())

    def _as_noise(self, x: Tensor, step: int) -> Tensor:
        """The noise from which the host, given an empty latent, starts at x."""
        if step == 0:
            return x
        sigma = self.sigmas[step]
        from_scratch = bool(sigma >= self.schedule.sigma_max.cpu() * (1 - 1e-5))
        scale = self.schedule.noise_scaling(sigma, torch.ones(1), torch.zeros(1), from_scratch)
        return x * self.sizes[step] / scale

    def _decode(self, clean: Tensor) -> Tensor:
        with _seeded(0, self.vae.device):  # Stable Audio 3's decoder adds noise
            decoded = vae_decode_audio(self.vae, {"samples": self.model.process_latent_out(clean)})
        audio = decoded["waveform"].float().cpu()
        return F.pad(audio, (0, (self.samples or audio.shape[-1]) - audio.shape[-1]))

    def like(self, clip: Clip) -> tuple[Source, Tensor]:
        fitted = copy(self)
        fitted.samples = math.ceil(clip.samples.shape[-1] * self.sample_rate / clip.sample_rate)
        clip = clip if len(clip.samples) == self.vae.output_channels else clip.mono()
        audio = clip.resampled(self.vae.audio_sample_rate).samples.expand(
            self.vae.output_channels, -1
        )
        audio = F.pad(audio, (0, -audio.shape[-1] % self.vae.downscale_ratio))  # or the host crops
        with _seeded(0, self.vae.device):
            latent = self.model.process_latent_in(self.vae.encode(audio.T[None]))[0].float().cpu()
        fitted.shape = tuple(latent.shape)
        return fitted.source, latent


def _counting(guider: Any, meter: Meter) -> Any:
    """A copy that counts the model's calls. A sampler such as heun makes two in a step."""

    def count(evaluate: Callable[..., Any], model: Any, conds: list[Any], *others: Any) -> Any:
        meter.calls += sum(cond is not None for cond in conds)
        return evaluate(model, conds, *others)

    counting = copy(guider)
    counting.model_options = create_model_options_clone(guider.model_options)
    add_wrapper(WrappersMP.CALC_COND_BATCH, count, counting.model_options, is_model_options=True)
    return counting


@contextmanager
def _seeded(seed: int, device: torch.device) -> Iterator[None]:
    """For host code that draws from torch's global generators, which are put back afterwards."""
    devices = [] if device.type == "cpu" else [device]
    with torch.random.fork_rng(devices, device_type=device.type):
        torch.default_generator.manual_seed(seed)
        for accelerator in devices:
            state = torch.Generator(accelerator).manual_seed(seed).get_state()
            torch.get_device_module(accelerator).set_rng_state(state, accelerator)
        yield


def _identify(sampler: Any) -> tuple[str, bool]:
    """A sampler's name, and whether it can be stopped and resumed exactly."""
    function = getattr(sampler, "sampler_function", type(sampler))
    name = getattr(function, "__name__", "custom").removeprefix("sample_").removesuffix("_function")
    if name not in FORKABLE or function is not getattr(k_diffusion, f"sample_{name}"):
        return name, False
    options, first_noise = sampler.extra_options, sampler.extra_options.get("s_noise", 1)
    counts_steps = options.get("s_churn") or options.get("s_noise_end") not in (None, first_noise)
    return name, not counts_steps


def _checked(sigmas: list[float], is_flow: bool) -> list[float]:
    require_count("The number of steps in sigmas", max(len(sigmas) - 1, 0), STEPS)
    falling = all(high > low for high, low in pairwise(sigmas))
    if not falling or sigmas[-1] != 0 or (is_flow and sigmas[0] > 1):
        raise ScoreError(
            f"The sigmas must fall steadily to 0{', from 1 at most' * is_flow}; these run from "
            f"{sigmas[0]:g} to {sigmas[-1]:g}. Wire in a whole schedule from BasicScheduler, made "
            "for the same model."
        )
    return sigmas


def _latent_shape(patcher: Any, title: str, latent: dict[str, Any], vae: Any) -> tuple[int, ...]:
    """Of one take, as the host's own sampler would fit the latent to the model."""
    samples, latent_format = latent["samples"], patcher.get_model_object("latent_format")
    if samples.is_nested:
        raise ScoreError(
            "This latent is nested: it holds video and audio together, and SCORE searches audio "
            "alone. Use an audio model with its own empty latent."
        )
    if "audio_model" not in patcher.model.model_config.unet_config:
        raise ScoreError(
            f"{title} is not an audio model. Use one such as {', '.join(TITLES.values())}."
        )
    if samples.count_nonzero():
        raise ScoreError(
            "The latent is not empty. Wire in an empty one; to start from a recording, put Edit "
            "Sound after this node and choose vary."
        )
    ratios = (latent.get(f"downscale_ratio_{kind}") for kind in ("spacial", "temporal"))
    if samples.dim() != latent_format.latent_dimensions + 2:
        raise ScoreError(f"This empty latent is for another kind of model. Use {title}'s own.")
    shape = tuple(comfy.sample.fix_empty_latent_channels(patcher, samples[:1], *ratios).shape[1:])
    fits = (vae.latent_channels, vae.latent_dim) == (shape[0], len(shape) - 1)
    if vae.output_channels > 2 or not fits:
        raise ScoreError(f"This VAE does not belong to {title}. Wire in the model's own.")
    return shape
