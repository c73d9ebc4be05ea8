"""An untrained Cnn14 checkpoint in the published layout, the same on every machine."""

import zlib
from pathlib import Path

import numpy as np
import torch
import torchaudio

FIXTURES = Path(__file__).parent.parent / "fixtures/cnn14"


def drawn(name, *shape):
    rng = np.random.RandomState(zlib.crc32(name.encode()))  # NumPy keeps this stream frozen
    return torch.from_numpy((rng.random_sample(shape).astype(np.float32) - 0.5) * 12**0.5)


def _tensor(name, shape):
    if name.endswith("melW"):
        return torchaudio.functional.melscale_fbanks(257, 50, 8000, 64, 16_000, "slaney", "slaney")
    if not shape:
        return torch.tensor(0)
    if len(shape) > 1:
        return drawn(name, *shape) * (2 / np.prod(shape[1:])) ** 0.5
    usual = {"weight": 1, "running_var": 400 if name.startswith("bn0") else 1}
    return usual.get(name.split(".")[-1], 0) + 0.1 * drawn(name, *shape)


def save_cnn14(path):
    """As PANNs saved it in 2020: torch's old format, with NumPy arrays beside the weights."""
    rows = [line.split("\t") for line in (FIXTURES / "tensors.tsv").read_text().splitlines()]
    weights = {name: _tensor(name, [int(n) for n in shape.split("x") if n]) for name, shape in rows}
    content = {"iteration": 1, "model": weights, "sampler": {"indexes": [np.arange(3)]}}
    torch.save(content, path, _use_new_zipfile_serialization=False)
    return path


def clips():
    """Stereo with an offset at 24 kHz, and a short one at 16 kHz."""
    swell = torch.linspace(0, 0.2, 72_000)
    return [
        (0.05 + swell * drawn("long", 2, 72_000), 24_000),
        (0.1 * drawn("short", 1, 9000), 16_000),
    ]


def feature_sets():
    """More clips than dimensions, fewer, and logits."""
    mixing = drawn("mixing", 32, 32)
    return {
        "many": (drawn("a", 200, 32) @ mixing, drawn("b", 150, 32) + 0.3),
        "few": (drawn("c", 20, 64).relu(), 2 * drawn("d", 25, 64).relu()),
        "logits": 2 * drawn("logits", 95, 527),
    }
