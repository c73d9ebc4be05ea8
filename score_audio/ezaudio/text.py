"""Prompts through FLAN-T5."""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor
from transformers import AutoTokenizer, T5EncoderModel

from ..errors import ScoreError
from ..runtime import hub
from ..runtime.devices import Runtime
from ..runtime.entries import Key
from ..runtime.keys import dated, digest
from ..runtime.store import Store
from ..runtime.weights import load_pretrained, reading

MAX_TOKENS = 100
ENCODERS = {
    512: "google/flan-t5-small",
    768: "google/flan-t5-base",
    1024: "google/flan-t5-large",
    2048: "google/flan-t5-xl",
}


@lru_cache(maxsize=1)
def _tokenizer(folder: Path, version: str) -> Any:
    with reading(folder, "FLAN-T5"):
        return AutoTokenizer.from_pretrained(folder, trust_remote_code=False)


def tokenize(texts: Sequence[str], width: int, runtime: Runtime) -> list[list[int]]:
    folder = hub.find_folder(runtime, "ezaudio", ENCODERS[width])
    tokenizer = _tokenizer(folder, digest(encoder_version(width, runtime)))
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


def encode_later(
    texts: Sequence[str], width: int, runtime: Runtime, store: Store
) -> Callable[[], list[Tensor]]:
    """Refuses now what is too long. T5 is loaded only if a take needs a text that is not stored."""
    version = encoder_version(width, runtime)
    keys = {text: Key(digest([version, text]), "", "encoding") for text in texts}
    if new := [text for text, key in keys.items() if not store.has(key)]:
        tokenize(new, width, runtime)

    def encoded() -> list[Tensor]:
        store.touch([key.shelf for key in keys.values()])
        found = {text: kept.content for text, key in keys.items() if (kept := store.read(key))}
        if missing := [text for text in keys if text not in found]:
            for text, tensor in zip(missing, encode(missing, width, runtime), strict=True):
                found[text] = safetensors.torch.save({"text": tensor})
            store.write({keys[text]: found[text] for text in missing})
        return [safetensors.torch.load(found[text])["text"] for text in texts]

    return cache(encoded)
