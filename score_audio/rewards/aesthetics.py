"""Audiobox Aesthetics: how well produced, useful, enjoyable and complex a clip sounds."""

import json
import math
import re
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor, nn
from transformers import WavLMConfig, WavLMModel

from ..audio.clip import Clip
from ..audio.spectra import short_sinc_resample
from ..runtime import hub
from ..runtime.devices import Runtime
from ..runtime.weights import assign, checksum, fingerprint, reading
from ..settings import AESTHETIC_AXES
from .judge import WINDOW_SECONDS, Judge

REPO = "facebook/audiobox-aesthetics"
_HOP, _REACH, _FRAMES = 320, 400, 499  # samples between frames and in one; frames per window
_HIDDEN_LAYERS = 4  # of each axis's head
# From the released names to those of transformers' WavLM, in this order.
_RENAMES = {
    r"(conv_layers\.\d)\.0": r"\1.conv",
    r"(conv_layers\.0)\.2": r"\1.layer_norm",
    r"model\.layer_norm": "model.feature_projection.layer_norm",
    "post_extract_proj": "feature_projection.projection",
    "mask_emb": "masked_spec_embed",
    r"pos_conv\.0": "pos_conv_embed.conv",
    "weight_g": "parametrizations.weight.original0",
    "weight_v": "parametrizations.weight.original1",
    "self_attn_layer_norm": "layer_norm",
    "self_attn": "attention",
    "grep_linear": "gru_rel_pos_linear",
    "grep_a": "gru_rel_pos_const",
    "relative_attention_bias": "rel_attn_embed",
    "fc1": "feed_forward.intermediate_dense",
    "fc2": "feed_forward.output_dense",
}


class AudioboxNetwork(nn.Module):
    """WavLM Base, and for each axis a weighted sum of its layers that a small head scores.

    Meta's package is not used, because it installs torchaudio, which may replace torch.
    """

    def __init__(self) -> None:
        super().__init__()
        config = WavLMConfig()
        self.wavlm_model: Any = WavLMModel(config)
        self.layer_weights, self.proj_layer = nn.ParameterDict(), nn.ModuleDict()
        width = config.hidden_size
        for axis in map(str.upper, AESTHETIC_AXES):
            self.layer_weights[axis] = nn.Parameter(torch.empty(config.num_hidden_layers + 1))
            self.proj_layer[axis] = head = nn.Sequential()
            for _ in range(_HIDDEN_LAYERS):
                head.extend([nn.Linear(width, width), nn.LayerNorm(width), nn.GELU()])
            head.append(nn.Linear(width, 1))

    def forward(self, audio: Tensor, heard: Tensor) -> Tensor:
        """(B, samples), and (B, frames) that are not padding, to (B, axes) standardized scores."""
        wavlm, encoder = self.wavlm_model, self.wavlm_model.encoder
        x = wavlm.feature_projection(wavlm.feature_extractor(audio).transpose(1, 2))[0]
        x = x * heard[..., None]
        x, bias = encoder.layer_norm(x + encoder.pos_conv_embed(x)), None
        shares = (heard / heard.sum(1, keepdim=True))[:, None]
        means = [shares @ x]
        for layer in encoder.layers:
            x, bias = layer(x, attention_mask=heard, position_bias=bias)[:2]
            means.append(shares @ x)
        layers = torch.cat(means, 1)
        scores = (
            head(F.normalize(self.layer_weights[axis].softmax(0) @ layers, dim=-1))
            for axis, head in self.proj_layer.items()
        )
        return torch.cat(list(scores), 1)


def _renamed(name: str) -> str:
    for old, new in _RENAMES.items():
        name = re.sub(old, new, name)
    return name


class Aesthetics(Judge):
    title = "Audiobox"
    axes = AESTHETIC_AXES
    sample_rate = 16_000
    window_bytes = 250 * 2**20
    spreads: Mapping[str, float] = {"pq": 0.6, "cu": 0.6, "ce": 0.6, "pc": 0.3}
    reads_prompts = False

    def __init__(self, runtime: Runtime) -> None:
        folder = hub.find_folder(runtime, "audiobox", REPO, tokenizer=False)
        with reading(folder, "Audiobox Aesthetics"):
            with torch.random.fork_rng(devices=[]), torch.device("meta"):
                model = AudioboxNetwork()
            weights = load_file(folder / "model.safetensors")
            assign(model, {_renamed(name): tensor for name, tensor in weights.items()})
            scales = json.loads((folder / "config.json").read_bytes())["target_transform"]
            self.means, self.stds = (
                torch.tensor([scales[axis.upper()][key] for axis in self.axes])
                for key in ("mean", "std")
            )
        super().__init__(REPO, fingerprint(model), runtime)
        self.checksum = checksum([*model.state_dict().values(), self.means, self.stds])
        wavlm = model.wavlm_model
        nn.utils.parametrize.remove_parametrizations(wavlm.encoder.pos_conv_embed.conv, "weight")
        layers = wavlm.feature_extractor.conv_layers
        layers[0] = _AsIfPadded(layers[0], WINDOW_SECONDS * self.sample_rate)
        self.model = runtime.place(model)

    def resample(self, mono: Clip) -> Tensor:
        return short_sinc_resample(mono.samples[0], mono.sample_rate, self.sample_rate)

    def score_windows(self, windows: Sequence[Tensor], prompts: Sequence[str]) -> Tensor:
        model, device = self.model.load(len(windows) * self.window_bytes), self.model.device
        lengths = torch.tensor([[len(window)] for window in windows])
        frames = min(math.ceil(int(lengths.max()) / _HOP), _FRAMES)
        size = WINDOW_SECONDS * self.sample_rate
        size = size if frames == _FRAMES else _HOP * (frames - 1) + _REACH
        audio = torch.stack([F.pad(window, (0, size - len(window))) for window in windows])
        heard = _HOP * torch.arange(frames) < lengths
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Support for mismatched")  # of WavLM's two masks
            return model(audio.to(device), heard.to(device)).cpu() * self.stds + self.means


class _AsIfPadded(nn.Module):
    """The first layer, without the padding to 10 s that its norm alone would notice.

    Its convolution has no bias, so padding only adds zeros to the norm's mean and variance.
    """

    def __init__(self, layer: Any, samples: int) -> None:
        super().__init__()
        self.convolution, self.norm = layer.conv, layer.layer_norm
        (kernel,), (stride,) = self.convolution.kernel_size, self.convolution.stride
        self.padded_length = (samples - kernel) // stride + 1

    def forward(self, audio: Tensor) -> Tensor:
        x = self.convolution(audio)
        mean = x.sum(-1, keepdim=True) / self.padded_length
        power = torch.linalg.vector_norm(x, dim=-1, keepdim=True).square() / self.padded_length
        gain = self.norm.weight[:, None] * (power - mean.square() + self.norm.eps).rsqrt()
        return F.gelu(x.sub_(mean).mul_(gain).add_(self.norm.bias[:, None]))
