"""EzAudio's VAE, an Oobleck autoencoder, with its layers in the order of the released file."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from . import decoding
from .transformer import LATENT_CHANNELS

SAMPLE_RATE = 24_000
SAMPLES_PER_FRAME = 480
_STAGES = ((1, 1, 2), (1, 2, 4), (2, 4, 6), (4, 8, 10))  # widths in and out, and the stride


class Snake(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.alpha, self.beta = (nn.Parameter(torch.zeros(width)) for _ in range(2))  # logarithms

    def forward(self, x: Tensor) -> Tensor:
        """The channels are x's second axis, however many follow."""
        alpha, beta = (p.exp().view(-1, *[1] * (x.dim() - 2)) for p in (self.alpha, self.beta))
        wave = (x * alpha).sin_().square_()
        return torch.addcdiv(x, wave, beta + 1e-9, out=wave)


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


def _residuals(width: int) -> list[Residual]:
    return [
        Residual(
            Snake(width),
            nn.Conv1d(width, width, 7, padding=3 * dilation, dilation=dilation),
            Snake(width),
            nn.Conv1d(width, width, 1),
        )
        for dilation in (1, 3, 9)
    ]


class Vae(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.bytes_per_frame = 3 * 4 * channels * SAMPLES_PER_FRAME  # input, output and a chunk
        down, up, widest = list[nn.Module](), list[nn.Module](), channels * _STAGES[-1][1]
        for outer, inner, stride in ((channels * a, channels * b, s) for a, b, s in _STAGES):
            sizes = 2 * stride, stride, stride // 2
            shorter, longer = (
                nn.Conv1d(outer, inner, *sizes),
                nn.ConvTranspose1d(inner, outer, *sizes),
            )
            down.append(nn.Sequential(*_residuals(outer), Snake(outer), shorter))
            up.insert(0, nn.Sequential(Snake(inner), longer, *_residuals(outer)))
        self.encoder = nn.Sequential(
            nn.Conv1d(1, channels, 7, padding=3),
            *down,
            Snake(widest),
            nn.Conv1d(widest, 2 * LATENT_CHANNELS, 3, padding=1),
        )
        self.decoder = nn.Sequential(
            nn.Conv1d(LATENT_CHANNELS, widest, 7, padding=3),
            *up,
            Snake(channels),
            nn.Conv1d(channels, 1, 7, padding=3, bias=False),
        )

    @staticmethod
    def convert(released: dict[str, Tensor]) -> dict[str, Tensor]:
        """The released weights under this module's names, with weight norm folded in."""
        weights = {}
        for key, tensor in released.items():
            if key.endswith("weight_v"):
                gain = released[key.removesuffix("v") + "g"]
                tensor = gain * tensor / tensor.norm(dim=(1, 2), keepdim=True)
            if key.startswith(("encoder.", "decoder.")) and not key.endswith("weight_g"):
                weights[key.replace("layers.", "").removesuffix("_v")] = tensor
        return weights

    def encode(self, audio: Tensor, noise: Tensor | None = None) -> Tensor:
        """(B, 1, samples) to (B, C, frames): the posterior's mean, or its sample for this noise."""
        mean, scale = self.encoder(audio).chunk(2, 1)
        return mean if noise is None else mean + (F.softplus(scale) + 1e-4) * noise.to(mean.device)

    def decode(self, latent: Tensor) -> Tensor:
        return decoding.decode(self.decoder, latent)
