"""Audiobox Aesthetics: how well produced, useful, enjoyable and complex a clip sounds."""

import json
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
import torch.nn.functional as F
import torchaudio.functional as AF
from audiobox_aesthetics.model.aes import AesMultiOutput
from safetensors.torch import load_file
from torch import Tensor
from torch.utils.hooks import RemovableHandle

from .. import hub
from ..audio import Clip
from ..runtime import Runtime
from ..settings import AESTHETIC_AXES
from ..weights import assign, fingerprint, reading
from .judge import WINDOW_SECONDS, Judge

REPO = "facebook/audiobox-aesthetics"
_HOP, _FRAMES = 320, 499  # samples per frame, and frames per window


class Aesthetics(Judge):
    title = "Audiobox"
    axes = AESTHETIC_AXES
    sample_rate = 16_000
    window_bytes = 250 * 2**20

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
        self.model = runtime.place(model)

    def resample(self, mono: Clip) -> Tensor:
        # The model is sensitive to the resampler, so this is the one that it was trained with.
        # That one's kernel takes gigabytes at odd rates such as 44,101 Hz.
        if mono.sample_rate / math.gcd(mono.sample_rate, self.sample_rate) > 2000:
            mono = mono.resampled(48_000)
        return AF.resample(mono.samples[0], mono.sample_rate, self.sample_rate)

    def score_windows(self, windows: Sequence[Tensor], prompts: Sequence[str]) -> Tensor:
        model = self.model.load(len(windows) * self.window_bytes)
        size = WINDOW_SECONDS * self.sample_rate
        audio = torch.stack([F.pad(window, (0, size - len(window))) for window in windows])
        lengths = torch.tensor([[len(window)] for window in windows])
        frames = min(math.ceil(int(lengths.max()) / _HOP), _FRAMES)
        batch = {"wav": audio[:, None], "mask": (torch.arange(frames * _HOP) < lengths)[:, None]}
        with _computing_only(frames, model), _without_side_effects():
            outputs = model({name: t.to(self.model.device) for name, t in batch.items()})
        scales = [(outputs[a.upper()], model.target_transform[a.upper()]) for a in self.axes]
        return torch.stack([z * scale["std"] + scale["mean"] for z, scale in scales], 1)


def _computing_only(frames: int, model: AesMultiOutput) -> RemovableHandle:
    """Drop the padding after the first layer, whose norm is all that it can influence."""
    needed = 64 * (frames - 1) + 79  # the later convolutions' stride and reach
    first_layer = model.wavlm_model.feature_extractor.conv_layers[0]
    return first_layer.register_forward_hook(lambda _, __, output: output[..., :needed])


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
