"""CLAP: how well a clip matches its prompt, as the cosine of their embeddings."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import AutoTokenizer, ClapModel

from .. import mini
from ..errors import ScoreError
from ..runtime import hub
from ..runtime.devices import Runtime
from ..runtime.weights import checksum, fingerprint, load_pretrained, read_weights, reading
from ..settings import CLAP_MODELS
from . import clap_features, laion
from .judge import Brief, Judge
from .prompts import require_english

MAX_TOKENS = 77
_HUB_ID = re.compile(rf"({hub.REPO_PATTERN})(?:/([\w.-]+\.pt))?")


class ClapNetwork(nn.Module):
    def __init__(self, model: ClapModel) -> None:
        super().__init__()
        self.model: Any = model.float()
        self.features = clap_features.ClapFeatures(self.model.config.audio_config.enable_fusion)

    def _heard(self, windows: Tensor) -> Any:
        never_longer = torch.zeros(len(windows), 1, dtype=torch.bool, device=windows.device)
        return self.model.audio_model(self.features(windows), is_longer=never_longer)

    def embed_audio(self, windows: Tensor) -> Tensor:
        return F.normalize(self.model.audio_projection(self._heard(windows).pooler_output), dim=-1)

    def embed_moments(self, windows: Tensor) -> Tensor:
        """(B, 15, D): an eighth of the window at a time, from the tokens that it would pool."""
        in_time = self._heard(windows).last_hidden_state.mean(2)
        span = in_time.shape[-1] // 8
        moments = F.avg_pool1d(in_time, span, span // 2).mT
        return F.normalize(self.model.audio_projection(moments), dim=-1)

    def embed_text(self, tokens: Tensor) -> Tensor:
        read = self.model.text_model(tokens[None])
        return F.normalize(self.model.text_projection(read.pooler_output), dim=-1)[0]


class Clap(Judge):
    title = "CLAP"
    axes = ("clap",)
    sample_rate = clap_features.SAMPLE_RATE
    window_bytes = 60 * 2**20
    spreads: Mapping[str, float] = {"clap": 0.07}
    reads_prompts, embeds = False, True

    def __init__(self, checkpoint: str | Path, runtime: Runtime) -> None:
        """`checkpoint` is "mini", a hub id, a folder, or a LAION `.pt` on disk or on the hub."""
        name, path = _locate(str(checkpoint), runtime)
        with reading(path, "a CLAP model"):
            if path.is_dir():
                model, tokenizer_folder = load_pretrained(ClapModel, path), path
            else:
                config, weights = laion.convert(read_weights(path, "state_dict"))
                model = load_pretrained(ClapModel, None, config=config, state_dict=weights)
                tokenizer_folder = hub.find_folder(runtime, "clap", laion.TOKENIZER, weights=False)
            self.tokenizer = AutoTokenizer.from_pretrained(
                tokenizer_folder, trust_remote_code=False
            )
        super().__init__(name, fingerprint(model), runtime)
        self.checksum = checksum(model.state_dict().values())
        self._embedded: dict[str, Tensor] = {}
        self.network = runtime.place(ClapNetwork(model))

    def _tokens(self, prompt: str) -> Tensor:
        tokens = self.tokenizer(prompt, verbose=False)["input_ids"]
        if len(tokens) > MAX_TOKENS:
            raise ScoreError(
                f'"{prompt[:40]}..." is {len(tokens)} tokens long, and CLAP reads at most '
                f"{MAX_TOKENS}. Shorten it to about 50 words."
            )
        return torch.tensor(tokens)

    def shortened(self, text: str, tokens: int) -> str:
        ids = self.tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"]
        return text if len(ids) <= tokens else str(self.tokenizer.decode(ids[:tokens]))

    def check_prompt(self, prompt: str) -> None:
        require_english(prompt)
        self._tokens(prompt)

    def score_windows(self, windows: Sequence[Tensor], prompts: Sequence[str]) -> Tensor:
        network = self.network.load(len(windows) * self.window_bytes)
        filled = torch.stack([clap_features.fill_window(window) for window in windows])
        return network.embed_audio(filled.to(self.network.device))

    def interpret(self, impression: Tensor, brief: Brief) -> dict[str, float]:
        return {"clap": float((impression * self.embed_text(brief.prompt)).sum())}

    def embed_text(self, text: str) -> Tensor:
        def run(texts: Sequence[str]) -> Iterator[Tensor]:
            network = self.network.load(self.window_bytes)
            return (network.embed_text(self._tokens(t).to(self.network.device)) for t in texts)

        if text not in self._embedded:
            self._embedded[text] = next(self.runtime.in_batches([text], run, 1)).cpu()
        return self._embedded[text]


def _locate(checkpoint: str, runtime: Runtime) -> tuple[str, Path]:
    if checkpoint.lower() == "mini":
        return "mini", mini.CLAP
    places = [
        Path(checkpoint).expanduser(),
        *(f / checkpoint for f in runtime.model_folders("clap")),
    ]
    if path := next(filter(Path.exists, places), None):
        if path.is_dir() and (missing := hub.missing_parts(path)):
            raise ScoreError(f"{path} is not a whole CLAP model: add its {', '.join(missing)}.")
        return path.absolute().name, path
    hub_id = _HUB_ID.fullmatch(checkpoint)
    if hub_id is None or hub_id[1].lower().endswith(".pt"):
        raise ScoreError(
            f"There is no CLAP model at {checkpoint}. Give a folder, a LAION .pt file, mini, or a "
            f"hub id such as {CLAP_MODELS[0]}."
        )
    repo, file = hub_id.groups()
    if file:
        return checkpoint, hub.find_file(runtime, "clap", repo, file)
    return checkpoint, hub.find_folder(runtime, "clap", repo)
