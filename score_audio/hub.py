"""Find a model in the user's folders or the Hugging Face cache, and download it only if absent."""

import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import huggingface_hub
from tqdm import tqdm

from .errors import ScoreError, first_line
from .runtime import Runtime

REPO_PATTERN = r"\w[\w.-]*/\w[\w.-]*"
_SMALL_FILES = ["*.json", "*.txt", "*.model", "*.jinja"]
_TOKENIZERS = ("tokenizer.json", "vocab.json", "spiece.model")


def find_file(runtime: Runtime, kind: str, repo: str, name: str) -> Path:
    folders = runtime.model_folders(kind)
    places = [folder / path for folder in folders for path in (name, Path(name).name)]
    if found := next(filter(Path.is_file, places), None) or _cached(repo, name):
        return found
    advice = (
        f"Download https://huggingface.co/{repo}/resolve/main/{name} and save it as {places[0]}"
    )
    with _explaining_failure(repo, advice):
        return _download(runtime, repo, [name]) / name


def find_folder(
    runtime: Runtime, kind: str, repo: str, weights: bool = True, tokenizer: bool = True
) -> Path:
    """A folder in transformers' layout, with the parts that are asked for."""
    places = [folder / repo.split("/")[-1] for folder in runtime.model_folders(kind)]
    cached_config = _cached(repo, "config.json")
    for folder in [*places, *([cached_config.parent] if cached_config else [])]:
        if not missing_parts(folder, weights, tokenizer):
            return folder
    parts = "config.json" + (", the tokenizer's files" if tokenizer else "")
    parts += " and the weights (.safetensors, or else .bin)" if weights else ""
    advice = f"Download {parts} from https://huggingface.co/{repo}/tree/main into {places[0]}"
    with _explaining_failure(repo, advice):
        patterns = list(_SMALL_FILES)
        if weights:
            names = huggingface_hub.list_repo_files(repo)
            has_safetensors = any(name.endswith(".safetensors") for name in names)
            patterns.append("model*.safetensors" if has_safetensors else "pytorch_model.bin")
        folder = _download(runtime, repo, patterns)
    if missing := missing_parts(folder, weights, tokenizer):
        raise ScoreError(f"{repo} has no {', '.join(missing)}. Check the model's name.")
    return folder


def missing_parts(folder: Path, weights: bool = True, tokenizer: bool = True) -> list[str]:
    choices: list[tuple[str, ...]] = [("config.json",)]
    if tokenizer:
        choices.append(_TOKENIZERS)
    if weights:
        index = folder / "model.safetensors.index.json"
        shards = (
            set(json.loads(index.read_bytes())["weight_map"].values()) if index.exists() else ()
        )
        choices += [(shard,) for shard in shards] or [("model.safetensors", "pytorch_model.bin")]
    return [names[0] for names in choices if not any((folder / name).is_file() for name in names)]


def _cached(repo: str, name: str) -> Path | None:
    path = huggingface_hub.try_to_load_from_cache(repo, name)
    return Path(path) if isinstance(path, str) else None


def _download(runtime: Runtime, repo: str, patterns: list[str]) -> Path:
    stage = f"Downloading {repo}"
    bars: list[tqdm] = []

    class Relay(tqdm):
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            super().__init__(*args, **{**kwargs, "file": io.StringIO()})
            bars.append(self)

        def update(self, n: float | None = 1) -> None:
            self.n += n or 0
            # The hub keeps several bars; the furthest counts bytes, where it counts them at all.
            furthest = max(bars, key=lambda bar: bar.n)
            runtime.progress(stage, int(furthest.n), int(max(furthest.total or 1, furthest.n)))

    runtime.progress(stage, 0, 1)
    return Path(huggingface_hub.snapshot_download(repo, allow_patterns=patterns, tqdm_class=Relay))


@contextmanager
def _explaining_failure(repo: str, advice: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub's HTTP client, and so its errors, vary by version
        raise ScoreError(f"Could not download {repo} ({first_line(error)}). {advice}") from None
