"""PANNs Cnn14 at 16 kHz, the network behind FD and IS."""

from itertools import pairwise
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..audio.clip import Clip
from ..audio.spectra import power_spectrogram, short_sinc_resample
from ..errors import ScoreError, first_line
from ..runtime.devices import Runtime
from ..runtime.weights import assign, read_weights, reading

FILE = "Cnn14_16k_mAP=0.438.pth"
URL = "https://zenodo.org/record/3987831/files/Cnn14_16k_mAP%3D0.438.pth"
SAMPLE_RATE = 16_000
EMBEDDING, CLASSES = 2048, 527


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, padding=1, bias=False)
        self.bn1, self.bn2 = nn.BatchNorm2d(outputs), nn.BatchNorm2d(outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())).relu()


class Cnn14(nn.Module):
    mel_filters: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mel_filters", torch.empty(257, 64))
        self.bn0 = nn.BatchNorm2d(64)
        self.blocks = [_Block(*pair) for pair in pairwise([1, 64, 128, 256, 512, 1024, EMBEDDING])]
        for number, block in enumerate(self.blocks, 1):
            self.add_module(f"conv_block{number}", block)
        self.fc1 = nn.Linear(EMBEDDING, EMBEDDING)
        self.fc_audioset = nn.Linear(EMBEDDING, CLASSES)

    def forward(self, audio: Tensor) -> Tensor:
        """(B, samples) to (B, EMBEDDING + CLASSES): the embedding, then the logits."""
        power = power_spectrogram(audio, 512, 160)
        decibels = 10 * (self.mel_filters.T @ power).clamp(min=1e-10).log10()
        x = self.bn0(decibels[..., None]).transpose(1, 3)  # (B, 1, frames, mels)
        for block in self.blocks[:-1]:
            x = F.avg_pool2d(block(x), 2)
        x = self.blocks[-1](x).mean(3)
        embedding = self.fc1(x.amax(2) + x.mean(2)).relu()
        return torch.cat([embedding, self.fc_audioset(embedding)], 1)


def prepare(clip: Clip) -> Tensor:
    """As audioldm_eval does: the first channel, without its mean, at least 2 s long."""
    channel = clip.samples[0] - clip.samples[0].mean()
    audio = short_sinc_resample(channel, clip.sample_rate, SAMPLE_RATE)
    return F.pad(audio, (0, max(0, 2 * SAMPLE_RATE - len(audio))))


def locate(given: Path | None, runtime: Runtime) -> Path:
    if given is not None:
        if not given.is_file():
            raise ScoreError(f"There is no file at {given}. Give the path of {FILE}.")
        return given
    by_hand = [folder / FILE for folder in runtime.model_folders("panns")]
    cached = Path(torch.hub.get_dir(), "checkpoints", FILE)
    if found := next(filter(Path.is_file, [*by_hand, cached]), None):
        return found
    try:
        cached.parent.mkdir(parents=True, exist_ok=True)
        torch.hub.download_url_to_file(URL, str(cached))
    except OSError as error:
        raise ScoreError(
            f"Could not download Cnn14 ({first_line(error)}). "
            f"Download {URL} and save it as {by_hand[0]}"
        ) from None
    return cached


def load_cnn14(path: Path) -> Cnn14:
    with reading(path, "PANNs Cnn14 at 16 kHz"):
        weights = read_weights(path, "model")
        weights["mel_filters"] = weights.pop("logmel_extractor.melW")
        with torch.device("meta"):
            network = Cnn14()
        # Its Fourier transform is stored as convolutions, which torch.stft replaces.
        assign(network, {k: v for k, v in weights.items() if not k.startswith("spectrogram_")})
    return network
