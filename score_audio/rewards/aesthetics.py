"""Audiobox Aesthetics: how well produced, useful, enjoyable and complex a clip sounds."""

import json
import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
import torchaudio.functional as AF
from audiobox_aesthetics.model.aes import AesMultiOutput
from safetensors.torch import load_file
from torch import Tensor, nn

from .. import hub
from ..audio import Clip
from ..runtime import Runtime
from ..settings import AESTHETIC_AXES
from ..weights import assign, fingerprint, reading
from .judge import WINDOW_SECONDS, Judge

REPO = "facebook/audiobox-aesthetics"
_HOP, _REACH, _FRAMES = 320, 400, 499  # samples between frames and in one; frames per window


class Aesthetics(Judge):
    title = "Audiobox"
    axes = AESTHETIC_AXES
    sample_rate = 16_000
    window_bytes = 250 * 2**20
    spreads: Mapping[str, float] = {"pq": 0.6, "cu": 0.6, "ce": 0.6, "pc": 0.3}

    def __init__(self, runtime: Runtime) -> None:
        folder = hub.find_folder(runtime, "audiobox", REPO, tokenizer=False)
        # Its own from_pretrained prints to standard output and accepts missing weights.
        with reading(folder, "Audiobox Aesthetics"), warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)  # its use of weight_norm
            with torch.random.fork_rng(devices=[]):
                model = AesMultiOutput(**json.loads((folder / "config.json").read_bytes()))
            assign(model, load_file(folder / "model.safetensors"))
        super().__init__(REPO, fingerprint(model), runtime)
        # The hook would keep a copy of its weight on the device after the model has left.
        torch.nn.utils.remove_weight_norm(model.wavlm_model.encoder.pos_conv[0])
        layers = model.wavlm_model.feature_extractor.conv_layers
        layers[0] = _AsIfPadded(layers[0], WINDOW_SECONDS * self.sample_rate)
        self.model = runtime.place(model)

    def resample(self, mono: Clip) -> Tensor:
        # The model is sensitive to the resampler, so this is the one that it was trained with.
        # That one's kernel takes gigabytes at odd rates such as 44,101 Hz.
        if mono.sample_rate / math.gcd(mono.sample_rate, self.sample_rate) > 2000:
            mono = mono.resampled(48_000)
        return AF.resample(mono.samples[0], mono.sample_rate, self.sample_rate)

    def score_windows(self, windows: Sequence[Tensor], prompts: Sequence[str]) -> Tensor:
        model = self.model.load(len(windows) * self.window_bytes)
        lengths = torch.tensor([[len(window)] for window in windows])
        frames = min(math.ceil(int(lengths.max()) / _HOP), _FRAMES)
        size = WINDOW_SECONDS * self.sample_rate
        size = size if frames == _FRAMES else _HOP * (frames - 1) + _REACH
        audio = torch.stack([F.pad(window, (0, size - len(window))) for window in windows])
        batch = {"wav": audio[:, None], "mask": (torch.arange(frames * _HOP) < lengths)[:, None]}
        with _without_side_effects():
            outputs = model({name: t.to(self.model.device) for name, t in batch.items()})
        scales = [(outputs[a.upper()], model.target_transform[a.upper()]) for a in self.axes]
        return torch.stack([z * scale["std"] + scale["mean"] for z, scale in scales], 1)


class _AsIfPadded(nn.Module):
    """The first layer, without the padding to 10 s that its norm alone would notice.

    Its convolution has no bias, so padding only adds zeros to the norm's mean and variance.
    """

    def __init__(self, layer: Any, samples: int) -> None:
        super().__init__()
        self.convolution, _, self.norm, self.activation = layer
        (kernel,), (stride,) = self.convolution.kernel_size, self.convolution.stride
        self.padded_length = (samples - kernel) // stride + 1

    def forward(self, audio: Tensor) -> Tensor:
        x = self.convolution(audio)
        mean = x.sum(-1, keepdim=True) / self.padded_length
        power = torch.linalg.vector_norm(x, dim=-1, keepdim=True).square() / self.padded_length
        gain = self.norm.weight[:, None] * (power - mean.square() + self.norm.eps).rsqrt()
        return self.activation(x.sub_(mean).mul_(gain).add_(self.norm.bias[:, None]))


@contextmanager
def _without_side_effects() -> Iterator[None]:
    """The model draws from NumPy's global generator, to no effect, and warns about its masks."""
    state = np.random.get_state()  # noqa: NPY002
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Support for mismatched|.*autocast")
            yield
    finally:
        np.random.set_state(state)  # noqa: NPY002
