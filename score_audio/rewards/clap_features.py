"""CLAP's mel front end, batched in torch and free of the libraries' random choices."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..audio.spectra import mel_filters, power_spectrogram

SAMPLE_RATE = 48_000
WINDOW = 10 * SAMPLE_RATE
_FFT, _HOP = 1024, 480


def fill_window(samples: Tensor) -> Tensor:
    """Repeat a whole number of times, then pad with silence, as CLAP was trained."""
    repeated = samples.repeat(WINDOW // len(samples))
    return F.pad(repeated, (0, WINDOW - len(repeated)))


class ClapFeatures(nn.Module):
    filters: Tensor

    def __init__(self, fused: bool) -> None:
        super().__init__()
        self.copies = 4 if fused else 1
        filters = mel_filters(_FFT, SAMPLE_RATE, 64, (50, 14_000), slaney=not fused)
        self.register_buffer("filters", filters, persistent=False)

    def forward(self, windows: Tensor) -> Tensor:
        """(B, WINDOW) samples to (B, copies, frames, mels) decibels."""
        as_int16 = torch.trunc(windows.clamp(-1, 1) * 32767) / 32767
        decibels = (
            10 * (self.filters @ power_spectrogram(as_int16, _FFT, _HOP)).clamp(min=1e-10).log10()
        )
        return decibels.transpose(1, 2)[:, None].expand(-1, self.copies, -1, -1)
