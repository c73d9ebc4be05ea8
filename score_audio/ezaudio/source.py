"""EzAudio with a prompt and settings bound: the Sound that a search draws takes from."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from itertools import count
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..audio.clip import Clip
from ..audio.guide import Guide
from ..diffusion import circle
from ..diffusion.guidance import guided
from ..diffusion.noise import State, StepNoise, keyed_noise
from ..diffusion.recipe import Recipe
from ..diffusion.solvers import Meter, solve
from ..diffusion.source import JUDGING_CALLS, Sound, Source, WorkingBytes
from ..errors import ScoreError
from ..runtime.devices import Placed
from ..runtime.keys import digest
from ..runtime.store import Store
from ..settings import QUICK, SECONDS, Bed, Sampling, check_avoid, check_prompt
from . import schedule, text
from .controlnet import energy_of
from .model import EzAudio
from .transformer import LATENT_CHANNELS, Known, Text, Tokens
from .vae import SAMPLE_RATE, SAMPLES_PER_FRAME

_ENCODER_REACH = 2  # frames to each side that hold much of a sound


def describe(
    model: EzAudio,
    prompt: str,
    sampling: Sampling | Mapping[str, Any],
    avoid: str = "",
    store: Store | None = None,
) -> Sound:
    """`sampling` is all the settings, or those that are not left to the model.

    The store keeps what T5 made of the texts.
    """
    prompt = check_prompt(prompt)
    avoid = check_avoid(avoid)
    asked = asdict(sampling) if isinstance(sampling, Sampling) else sampling
    settings = model.defaults.given(asked)
    texts = [prompt] if settings.guidance == 1 else [prompt, avoid]
    width, runtime = model.transformer.module.sizes.text_width, model.runtime
    encoded = text.encode_later(texts, width, runtime, store or Store())
    prompted = Prompted(model, encoded, settings, model.inpainting.given(asked))
    exact = digest([model.checksum, text.encoder_version(width, runtime)])
    recipe = Recipe(
        prompt, model.name, settings, model.fingerprint, model.precision, avoid, exact=exact
    )

    def with_defaults(defaults: Mapping[str, Any]) -> Sound:
        return describe(model, prompt, {**defaults, **asked}, avoid, store)

    return Sound(recipe, prompted.source, generator=prompted, with_defaults=with_defaults)


@dataclass(frozen=True)
class Prompted:
    model: EzAudio
    encoded: Callable[[], Sequence[Tensor]]  # T5's output for the prompt and, if guided, for avoid
    sampling: Sampling
    inpainting: Sampling
    fitted_samples: int | None = None  # of a recording, whose length need not be a setting's
    known: Known | None = None
    loops: bool = False  # its latents are circles of any length, heard through its window
    energy: Tensor | None = None  # for the ControlNet

    @property
    def seconds(self) -> float:
        return self.sampling.seconds

    @property
    def _network(self) -> Placed[Any]:
        return self.model.transformer if self.energy is None else self.model.control.transformer

    @property
    def source(self) -> Source:
        frames = _frames(round(self.sampling.seconds * SAMPLE_RATE))
        sizes, branches = self.model.transformer.module.sizes, 1 + (self.sampling.guidance != 1)
        skips = sizes.depth * (1 + (self.energy is not None))
        live_values = (skips + 6) * sizes.width + 3 * sizes.hidden  # with the stream and the MLP
        working = 4 * live_values * branches, self.model.codec.module.bytes_per_frame
        return Source(
            (LATENT_CHANNELS, frames),
            schedule.signal_levels(self.sampling),
            self._advance,
            self._decode,
            SAMPLE_RATE,
            WorkingBytes(*(frames * each for each in working)),
            step_costs=schedule.calls_by_step(self.sampling),
        )

    def controlled(self, guide: Guide, cropped: bool) -> tuple[Source, str, str]:
        """Its authors always make the longest take that there is, and crop that."""
        whole = self
        if cropped:
            longest = replace(self.sampling, seconds=SECONDS[1])
            whole = replace(
                self, sampling=longest, fitted_samples=round(self.seconds * SAMPLE_RATE)
            )
        energy = energy_of(guide, whole.source.shape[1] * SAMPLES_PER_FRAME)
        control = self.model.control
        return replace(whole, energy=energy).source, control.fingerprint, control.checksum

    def looped(self, seconds: float) -> Source:
        samples = round(seconds * SAMPLE_RATE)
        window = replace(self.sampling, seconds=min(seconds, self.sampling.seconds))
        inner = replace(self, sampling=window, loops=True).source
        piece = circle.DECODED_FRAMES * self.model.codec.module.bytes_per_frame

        def decode(clean: Tensor) -> Tensor:
            decoder = partial(self._decoded, working=piece)
            loops = (circle.decoded_round(decoder, x, SAMPLES_PER_FRAME, samples) for x in clean)
            return torch.stack(list(loops))

        return replace(
            inner,
            shape=(LATENT_CHANNELS, _frames(samples)),
            decode=decode,
            working_bytes=inner.working_bytes._replace(decode=piece),
            judging_calls=JUDGING_CALLS * circle.window_count(_frames(samples), inner.shape[1]),
        )

    def like(self, clip: Clip) -> tuple[Source, Tensor]:
        if clip.loops:
            source = self.looped(Bed(clip.seconds).seconds)  # which holds it to the limits
            return source, self._encoded_round(clip, source.shape[1])
        fitted, latent = self._fitted(clip, sampled=False)
        return fitted.source, latent

    def _encoded_round(self, loop: Clip, frames: int) -> Tensor:
        audio = loop.mono().resampled(SAMPLE_RATE, frames * SAMPLES_PER_FRAME).samples

        def encode(piece: Tensor) -> Tensor:
            return self._fitted(Clip(piece, SAMPLE_RATE), sampled=False)[1]

        return circle.encoded_round(encode, audio, SAMPLES_PER_FRAME)

    def around(self, clip: Clip, start: float, stop: float) -> Source:
        inpainter = replace(self, sampling=self.inpainting)
        fitted, latent = inpainter._fitted(clip, sampled=True)  # as known frames were in training
        frames, per_second = torch.arange(latent.shape[1]), SAMPLE_RATE / SAMPLES_PER_FRAME
        first, end = math.floor(start * per_second), math.ceil(stop * per_second)
        regenerate = (frames >= first - _ENCODER_REACH) & (frames < end + _ENCODER_REACH)
        return replace(fitted, known=Known(latent[None], regenerate[None, None])).source

    @torch.inference_mode()
    def _fitted(self, clip: Clip, sampled: bool) -> tuple["Prompted", Tensor]:
        if clip.seconds > SECONDS[1] + 0.001:  # resampling may add a sample
            raise ScoreError(
                f"The source audio is {clip.seconds:.3f} s long, and EzAudio makes at most "
                f"{SECONDS[1]} s. Trim it first."
            )
        audio = clip.mono().resampled(SAMPLE_RATE).samples
        sampling = replace(self.sampling, seconds=min(max(clip.seconds, SECONDS[0]), SECONDS[1]))
        fitted = replace(self, sampling=sampling, fitted_samples=audio.shape[-1])
        shape, working = fitted.source.shape, fitted.source.working_bytes.decode
        audio = F.pad(audio, (0, shape[1] * SAMPLES_PER_FRAME - audio.shape[-1]))
        codec, noise = self.model.codec, keyed_noise(shape, "posterior") if sampled else None

        def encode(batch: Sequence[Tensor]) -> Tensor:
            loaded = codec.load(2 * working)
            return loaded.encode(torch.stack(list(batch)).to(codec.device), noise).cpu()

        return fitted, next(self.model.runtime.in_batches([audio], encode, working))

    @torch.inference_mode()
    def _advance(
        self, x: Tensor, steps: range, noise: StepNoise, meter: Meter, before: Tensor | None = None
    ) -> State:
        dtype = self.model.transformer.module.dtype
        state = State(*(part.cpu() for part in self._solve(x, steps, noise, meter, before, dtype)))
        if dtype == torch.float16:
            overflowed = ~state.x.isfinite().flatten(1).all(1)
            for row in overflowed.nonzero():
                state.x[row], state.clean[row] = self._redo(x, row, steps, noise, before)
        if self.known and steps.stop == len(schedule.timesteps(self.sampling)):
            finished = torch.where(self.known.regenerate, state.clean, self.known.latent)
            return State(finished, finished)
        return state

    def _redo(
        self, x: Tensor, row: Tensor, steps: range, noise: StepNoise, before: Tensor | None
    ) -> State:
        """One take of the batch in fp32, which has room for what overflowed fp16."""
        done, progress = count(1), self.model.runtime.progress
        meter = Meter(lambda: progress("Redoing a take in fp32", next(done), len(steps)))
        before = None if before is None else before[row]
        state = self._solve(x[row], steps, lambda n: noise(n)[row], meter, before, torch.float32)
        return State(state.x.cpu(), state.clean.cpu())

    def _solve(
        self,
        x: Tensor,
        steps: range,
        noise: StepNoise,
        meter: Meter,
        before: Tensor | None,
        dtype: torch.dtype,
    ) -> State:
        """Nothing in the loop waits for the device, so noise is drawn while it still works."""
        self.encoded()  # T5 comes and goes before the transformer is loaded
        source, sampling, device = self.source, self.sampling, self._network.device
        transformer = self._network.load(len(x) * source.working_bytes.advance)
        texts = [_moved(prepared, device) for prepared in self._texts]
        timesteps = schedule.timesteps(sampling)[steps.start : steps.stop]
        modulations = transformer.modulate(torch.tensor(timesteps, device=device))
        known = self.known and Known(*(part.to(device) for part in self.known))
        control = () if self.energy is None else (self.energy.to(device),)

        def branches(x: Tensor, step: int) -> Tensor:
            read = texts[: source.step_costs[step]]
            meter.calls += len(read)
            return transformer(x, modulations[step - steps.start], read, known, dtype, *control)

        def fresh(step: int) -> Tensor:
            return _queued_copy(noise(step), device)

        denoiser = guided(branches, sampling.guidance, sampling.rescale)
        if self.loops:
            denoiser = circle.in_windows(denoiser, source.shape[1], source.signal)
        path = x.to(device), source.signal, steps, sampling.eta, fresh
        before = None if before is None else before.to(device)
        return solve(denoiser, *path, meter, sampling.schedule == QUICK, before)

    @cached_property
    def _texts(self) -> list[Text]:
        """Kept on the CPU, so that unloading the model leaves nothing on the device."""
        placed = self._network
        return [_moved(placed.module.read(e.to(placed.device)), "cpu") for e in self.encoded()]

    @torch.inference_mode()
    def _decoded(self, clean: Tensor, working: int) -> Tensor:
        codec = self.model.codec.load(len(clean) * working)
        return codec.decode(clean.to(self.model.codec.device)).cpu()

    def _decode(self, clean: Tensor) -> Tensor:
        audio = self._decoded(clean, self.source.working_bytes.decode)
        samples = self.fitted_samples or round(self.sampling.seconds * SAMPLE_RATE)
        return F.pad(audio, (0, samples - audio.shape[-1]))


def _frames(samples: int) -> int:
    return math.ceil(samples / SAMPLES_PER_FRAME)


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
