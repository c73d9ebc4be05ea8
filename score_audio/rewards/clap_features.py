"""CLAP's mel front end, batched in torch and free of the libraries' random choices."""

import torch
import torch.nn.functional as F
import torchaudio
from torch import Tensor, nn

SAMPLE_RATE = 48_000
WINDOW = 10 * SAMPLE_RATE


def fill_window(samples: Tensor) -> Tensor:
    """Repeat a whole number of times, then pad with silence, as CLAP was trained."""
    repeated = samples.repeat(WINDOW // len(samples))
    return F.pad(repeated, (0, WINDOW - len(repeated)))


class ClapFeatures(nn.Module):
    def __init__(self, fused: bool) -> None:
        super().__init__()
        self.copies = 4 if fused else 1
        self.mel = torchaudio.transforms.MelSpectrogram(
            SAMPLE_RATE,
            n_fft=1024,
            hop_length=480,
            f_min=50,
            f_max=14_000,
            n_mels=64,
            norm=None if fused else "slaney",
            mel_scale="htk" if fused else "slaney",
        )

    def forward(self, windows: Tensor) -> Tensor:
        """(B, WINDOW) samples to (B, copies, frames, mels) decibels."""
        as_int16 = torch.trunc(windows.clamp(-1, 1) * 32767) / 32767
        decibels = 10 * self.mel(as_int16).clamp(min=1e-10).log10()
        return decibels.transpose(1, 2)[:, None].expand(-1, self.copies, -1, -1)
