"""The mini models' codecs: mel frames in the shape of EzAudio's latents."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..audio.spectra import mel_filters
from .transformer import LATENT_CHANNELS
from .vae import SAMPLE_RATE, SAMPLES_PER_FRAME, Vae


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
        filters = mel_filters(self.FFT, SAMPLE_RATE, LATENT_CHANNELS, (0, SAMPLE_RATE / 2))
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

    def encode(self, audio: Tensor, noise: Tensor | None = None) -> Tensor:
        mel = self.filters @ self._stft(audio[:, 0]).abs()
        return self.whiten @ ((mel + self.FLOOR).log() - self.mean)

    def decode(self, latent: Tensor) -> Tensor:
        mel = (self.colour @ latent + self.mean).exp() - self.FLOOR
        magnitude = (self.unfilter @ mel).clamp(min=0)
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

    def encode(self, audio: Tensor, noise: Tensor | None = None) -> Tensor:
        return self._filtered(super().encode(audio), -1)

    def decode(self, latent: Tensor) -> Tensor:
        return super().decode(self._filtered(latent, 1))


Codec = Vae | MelCodec
