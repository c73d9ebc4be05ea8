"""Audio to latents and back: EzAudio's VAE, and the mini models' mel codecs of the same shape."""

import math
import re
import warnings

import torch
import torch.nn.functional as F
import torchaudio.functional as AF
from diffusers.models.autoencoders.autoencoder_oobleck import OobleckDecoder, OobleckEncoder
from torch import Tensor, nn

from . import decoding
from .transformer import LATENT_CHANNELS

SAMPLE_RATE = 24_000
SAMPLES_PER_FRAME = 480

_STRIDES = [2, 4, 6, 10]
_MULTIPLES = [1, 2, 4, 8]
_STAGES = ["conv1", "block.0", "block.1", "block.2", "block.3", "snake1", "conv2"]
_UNITS = ["res_unit1", "res_unit2", "res_unit3"]
_UNIT_LAYERS = ["snake1", "conv1", "snake2", "conv2"]
# The released VAE numbers its layers; diffusers names them. One list per level of nesting.
_LAYER_NAMES = {
    "encoder": [_STAGES, [*_UNITS, "snake1", "conv1"], _UNIT_LAYERS],
    "decoder": [_STAGES, ["snake1", "conv_t1", *_UNITS], _UNIT_LAYERS],
}


class Vae(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.bytes_per_frame = 3 * 4 * channels * SAMPLES_PER_FRAME  # input, output and a chunk
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)  # about the weight norm removed below
            self.encoder = OobleckEncoder(channels, 1, _STRIDES, _MULTIPLES)
            self.decoder = OobleckDecoder(channels, LATENT_CHANNELS, 1, _STRIDES[::-1], _MULTIPLES)
        for module in self.modules():
            if hasattr(module, "weight_g"):
                nn.utils.remove_weight_norm(module)
        self.encoder.conv2 = nn.Conv1d(channels * _MULTIPLES[-1], 2 * LATENT_CHANNELS, 3, padding=1)

    @staticmethod
    def convert(released: dict[str, Tensor]) -> dict[str, Tensor]:
        """The released weights under this module's names, with weight norm folded in."""
        weights = {}
        for key, tensor in released.items():
            side, kind = key.split(".")[0], key.split(".")[-1]
            if side not in _LAYER_NAMES or kind == "weight_g":
                continue
            if kind == "weight_v":
                gain = released[key.removesuffix("v") + "g"]
                kind, tensor = "weight", gain * tensor / tensor.norm(dim=(1, 2), keepdim=True)
            elif kind in ("alpha", "beta"):
                tensor = tensor.reshape(1, -1, 1)
            path = zip(_LAYER_NAMES[side], re.findall(r"\d+", key), strict=False)
            weights[".".join([side, *(names[int(index)] for names, index in path), kind])] = tensor
        return weights

    def encode(self, audio: Tensor) -> Tensor:
        """The posterior's mean: (B, 1, samples) to (B, C, frames)."""
        return self.encoder(audio)[:, :LATENT_CHANNELS]

    def decode(self, latent: Tensor) -> Tensor:
        return decoding.decode(self.decoder, latent)


class MelCodec(nn.Module):
    """Log-mel frames, whitened by PCA, and Griffin-Lim on the way back."""

    FFT = 1920
    FLOOR = 1e-3
    ROUNDS = 32
    MOMENTUM = 0.0
    bytes_per_frame = 16 * 8 * FFT // 2

    mean: Tensor
    whiten: Tensor
    colour: Tensor
    filters: Tensor
    unfilter: Tensor

    def __init__(self, mean: Tensor, whiten: Tensor) -> None:
        super().__init__()
        filters = AF.melscale_fbanks(
            self.FFT // 2 + 1, 0, SAMPLE_RATE / 2, LATENT_CHANNELS, SAMPLE_RATE
        ).T
        self.register_buffer("mean", mean)
        self.register_buffer("whiten", whiten)
        self.register_buffer("colour", torch.linalg.inv(whiten), persistent=False)
        self.register_buffer("filters", filters, persistent=False)
        self.register_buffer("unfilter", torch.linalg.pinv(filters), persistent=False)

    def _stft(self, audio: Tensor) -> Tensor:
        window = torch.hann_window(self.FFT, device=audio.device)
        spectrum = torch.stft(
            audio, self.FFT, SAMPLES_PER_FRAME, window=window, return_complex=True
        )
        return spectrum[..., :-1]

    def _istft(self, spectrum: Tensor) -> Tensor:
        window = torch.hann_window(self.FFT, device=spectrum.device)
        samples = spectrum.shape[-1] * SAMPLES_PER_FRAME
        return torch.istft(spectrum, self.FFT, SAMPLES_PER_FRAME, window=window, length=samples)

    def encode(self, audio: Tensor) -> Tensor:
        mel = self.filters @ self._stft(audio[:, 0]).abs()
        return self.whiten @ ((mel + self.FLOOR).log() - self.mean)

    def decode(self, latent: Tensor) -> Tensor:
        mel = (self.colour @ latent + self.mean).exp() - self.FLOOR
        magnitude = (self.unfilter @ mel).clamp(min=0)
        # torchaudio's Griffin-Lim draws its starting phase from the global RNG, or clicks without.
        turns = torch.rand(magnitude.shape[1:], generator=torch.Generator().manual_seed(0))
        spectrum = torch.polar(magnitude, 2 * math.pi * turns.to(latent.device))
        before = torch.zeros_like(spectrum)
        for _ in range(self.ROUNDS):
            rebuilt = self._stft(self._istft(spectrum))
            spectrum = magnitude * torch.sub(rebuilt, before, alpha=self.MOMENTUM).sgn()
            before = rebuilt
        return self._istft(spectrum)[:, None]


class TexturedMelCodec(MelCodec):
    """Whitened along time too, so that noise which a small model leaves in decodes as texture.

    `texture` is each component's usual amplitude at rates from 0 to half the frame rate.
    """

    FFT = 1440
    MOMENTUM = 0.5

    texture: Tensor

    def __init__(self, mean: Tensor, whiten: Tensor, texture: Tensor) -> None:
        super().__init__(mean, whiten)
        self.register_buffer("texture", texture)

    def _filtered(self, latent: Tensor, power: int) -> Tensor:
        frames = latent.shape[-1]
        response = F.interpolate(self.texture[None], frames + 1, mode="linear", align_corners=True)
        mirrored = torch.cat([latent, latent.flip(-1)], -1)  # or the end would leak into the start
        return torch.fft.irfft(torch.fft.rfft(mirrored) * response**power)[..., :frames]

    def encode(self, audio: Tensor) -> Tensor:
        return self._filtered(super().encode(audio), -1)

    def decode(self, latent: Tensor) -> Tensor:
        return super().decode(self._filtered(latent, 1))


Codec = Vae | MelCodec
