"""Prompts through FLAN-T5."""

from collections.abc import Sequence

import torch
from torch import Tensor
from transformers import AutoTokenizer, T5EncoderModel

from ..errors import ScoreError
from ..runtime import hub
from ..runtime.devices import Runtime
from ..runtime.keys import dated
from ..runtime.weights import load_pretrained, reading

MAX_TOKENS = 100
ENCODERS = {
    512: "google/flan-t5-small",
    768: "google/flan-t5-base",
    1024: "google/flan-t5-large",
    2048: "google/flan-t5-xl",
}


def tokenize(texts: Sequence[str], width: int, runtime: Runtime) -> list[list[int]]:
    folder = hub.find_folder(runtime, "ezaudio", ENCODERS[width])
    with reading(folder, "FLAN-T5"):
        tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    rows = [tokenizer(text, verbose=False)["input_ids"] for text in texts]
    for text, row in zip(texts, rows, strict=True):
        if len(row) > MAX_TOKENS:
            raise ScoreError(
                f'"{text[:40]}..." is {len(row)} tokens long, and EzAudio reads at most '
                f"{MAX_TOKENS}. Shorten it to about 50 words."
            )
    return rows


def encoder_version(width: int, runtime: Runtime) -> list[str]:
    """Changes with the encoder's files, which are too large to read for a stored take."""
    folder = hub.find_folder(runtime, "ezaudio", ENCODERS[width])
    return sorted(dated(file) for file in folder.iterdir() if file.is_file())


def encode(texts: Sequence[str], width: int, runtime: Runtime) -> list[Tensor]:
    """Each text as (1, tokens, width).

    T5 is loaded for this call alone and runs on the CPU: one short prompt costs less there than
    moving the model would, and T5 overflows in fp16.
    """
    rows = tokenize(texts, width, runtime)
    runtime.progress("Reading the prompt", 0, 1)
    folder = hub.find_folder(runtime, "ezaudio", ENCODERS[width])
    with reading(folder, "FLAN-T5"), torch.inference_mode():
        encoder = load_pretrained(T5EncoderModel, folder).float()
        encoded = [encoder(torch.tensor([row])).last_hidden_state for row in rows]
    runtime.progress("Reading the prompt", 1, 1)
    return encoded
