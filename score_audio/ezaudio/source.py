"""EzAudio with a prompt and settings bound: the Source that a search draws takes from."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from itertools import count
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..audio import Clip
from ..diffusion import Source, State, StepNoise, ddim_step, keyed_noise
from ..errors import ScoreError
from ..settings import SECONDS, Sampling, check_prompt
from . import schedule, text
from .model import EzAudio
from .transformer import LATENT_CHANNELS, Known, Text, Tokens
from .vae import SAMPLE_RATE, SAMPLES_PER_FRAME

_ENCODER_REACH = 2  # frames to each side that hold much of a sound


def describe(
    model: EzAudio, prompt: str, sampling: Sampling | Mapping[str, Any], avoid: str = ""
) -> "EzAudioSource":
    """`sampling` is all the settings, or those that are not left to the model."""
    prompt = check_prompt(prompt)
    avoid = check_prompt(avoid) if avoid.strip() else ""
    asked = asdict(sampling) if isinstance(sampling, Sampling) else sampling
    settings = replace(model.defaults, **asked)
    texts = [prompt] if settings.guidance == 1 else [prompt, avoid]
    encoded = text.encode(texts, model.transformer.module.sizes.text_width, model.runtime)
    source = EzAudioSource(model, encoded, settings, prompt, avoid)
    source.inpainting = replace(model.inpainting, **asked)
    return source


def guide(prompted: Tensor, avoided: Tensor, guidance: float, rescale: float) -> Tensor:
    """Classifier-free guidance, pulled back towards the prompted velocity's spread."""
    guided = torch.lerp(avoided, prompted, guidance)
    ratio = prompted.std((1, 2), keepdim=True) / guided.std((1, 2), keepdim=True)
    return guided * (rescale * ratio + 1 - rescale)


class EzAudioSource(Source):
    sample_rate = SAMPLE_RATE

    def __init__(
        self, model: EzAudio, encoded: Sequence[Tensor], sampling: Sampling, prompt: str, avoid: str
    ) -> None:
        """`encoded` is T5's output for the prompt and, if guided, for what to avoid."""
        self.model, self.encoded, self.sampling, self.prompt = model, encoded, sampling, prompt
        self.inpainting = sampling
        self.recipe: dict[str, Any] = {
            "model": model.name,
            "fingerprint": model.fingerprint,
            "precision": model.precision,
            "avoid": avoid,
            **asdict(sampling),
        }
        self.seconds, self.samples = sampling.seconds, round(sampling.seconds * SAMPLE_RATE)
        self.known: Known | None = None
        frames = math.ceil(self.samples / SAMPLES_PER_FRAME)
        self.shape: tuple[int, ...] = (LATENT_CHANNELS, frames)
        self.signal: Sequence[float] = schedule.signal_levels(sampling.steps)
        self.calls_per_step = len(encoded)
        sizes = model.transformer.module.sizes
        live_values = (sizes.depth + 6) * sizes.width + 3 * sizes.hidden  # skips, stream, MLP
        self.advance_bytes = 4 * live_values * frames * self.calls_per_step
        self.decode_bytes = model.codec.module.bytes_per_frame * frames

    def _with(self, sampling: Sampling) -> "EzAudioSource":
        return EzAudioSource(self.model, self.encoded, sampling, self.prompt, self.recipe["avoid"])

    def for_inpainting(self) -> "EzAudioSource":
        return self._with(self.inpainting)

    @torch.inference_mode()
    def like(self, clip: Clip, sampled: bool = False) -> tuple["EzAudioSource", Tensor]:
        if clip.seconds > SECONDS[1] + 0.001:  # resampling may add a sample
            raise ScoreError(
                f"The source audio is {clip.seconds:.3f} s long, and EzAudio makes at most "
                f"{SECONDS[1]} s. Trim it first."
            )
        seconds = min(max(clip.seconds, SECONDS[0]), SECONDS[1])
        fitted = self._with(replace(self.sampling, seconds=seconds))
        audio = clip.mono().resampled(SAMPLE_RATE).samples
        fitted.samples = audio.shape[-1]
        audio = F.pad(audio, (0, fitted.shape[1] * SAMPLES_PER_FRAME - fitted.samples))
        codec, noise = self.model.codec, keyed_noise(fitted.shape, "posterior") if sampled else None

        def encode(batch: Sequence[Tensor]) -> Tensor:
            loaded = codec.load(2 * fitted.decode_bytes)
            return loaded.encode(torch.stack(list(batch)).to(codec.device), noise).cpu()

        return fitted, next(self.model.runtime.in_batches([audio], encode, fitted.decode_bytes))

    def around(self, clip: Clip, start: float, stop: float) -> "EzAudioSource":
        fitted, latent = self.like(clip, sampled=True)  # as its known frames were in training
        frames, per_second = torch.arange(fitted.shape[1]), SAMPLE_RATE / SAMPLES_PER_FRAME
        first, end = math.floor(start * per_second), math.ceil(stop * per_second)
        regenerate = (frames >= first - _ENCODER_REACH) & (frames < end + _ENCODER_REACH)
        fitted.known = Known(latent[None], regenerate[None, None])
        return fitted

    @cached_property
    def _texts(self) -> list[Text]:
        """Kept on the CPU, so that unloading the model leaves nothing on the device."""
        placed = self.model.transformer
        return [_moved(placed.module.read(e.to(placed.device)), "cpu") for e in self.encoded]

    @torch.inference_mode()
    def advance(
        self, x: Tensor, steps: range, noise: StepNoise, after_step: Callable[[], None]
    ) -> State:
        dtype = self.model.transformer.module.dtype
        state = State(*(part.cpu() for part in self._run(x, steps, noise, after_step, dtype)))
        if dtype == torch.float16:
            overflowed = ~state.x.isfinite().flatten(1).all(1)
            for row in overflowed.nonzero():
                state.x[row], state.clean[row] = self._redo(x, row, steps, noise)
        if self.known and steps.stop == self.sampling.steps:
            finished = torch.where(self.known.regenerate, state.clean, self.known.latent)
            return State(finished, finished)
        return state

    def _redo(self, x: Tensor, row: Tensor, steps: range, noise: StepNoise) -> State:
        """One take of the batch in fp32, which has room for what overflowed fp16."""
        done = count(1)

        def after_step() -> None:
            self.model.runtime.progress("Redoing a take in fp32", next(done), len(steps))

        state = self._run(x[row], steps, lambda step: noise(step)[row], after_step, torch.float32)
        return State(state.x.cpu(), state.clean.cpu())

    def _run(
        self,
        x: Tensor,
        steps: range,
        noise: StepNoise,
        after_step: Callable[[], None],
        dtype: torch.dtype,
    ) -> State:
        """Nothing in the loop waits for the device, so noise is drawn while it still works."""
        transformer = self.model.transformer.load(len(x) * self.advance_bytes)
        device, sampling = self.model.transformer.device, self.sampling
        texts = [_moved(prepared, device) for prepared in self._texts]
        timesteps = schedule.timesteps(sampling.steps)[steps.start : steps.stop]
        modulations = transformer.modulate(torch.tensor(timesteps, device=device))
        known = self.known and Known(*(part.to(device) for part in self.known))
        x = clean = x.to(device)
        for step, modulation in zip(steps, modulations, strict=True):
            velocity, *avoided = transformer(x, modulation, texts, known, dtype)
            if avoided:
                velocity = guide(velocity, avoided[0], sampling.guidance, sampling.rescale)
            signal, next_signal = self.signal[step : step + 2]
            fresh = _queued_copy(noise(step), device)
            x, clean = ddim_step(x, velocity, signal, next_signal, sampling.eta, fresh)
            after_step()
        return State(x, clean)

    @torch.inference_mode()
    def decode(self, clean: Tensor) -> Tensor:
        codec = self.model.codec.load(len(clean) * self.decode_bytes)
        audio = codec.decode(clean.to(self.model.codec.device)).cpu()
        return F.pad(audio, (0, self.samples - audio.shape[-1]))


def _queued_copy(tensor: Tensor, device: torch.device) -> Tensor:
    if device.type != "cuda":  # only CUDA keeps the source of a queued copy alive
        return tensor.to(device)
    return tensor.pin_memory().to(device, non_blocking=True)


def _moved(prepared: Text, device: torch.device | str) -> Text:
    return [
        Tokens(part.keys.to(device), part.outputs.to(device), None)
        if isinstance(part, Tokens)
        else part.to(device)
        for part in prepared
    ]
