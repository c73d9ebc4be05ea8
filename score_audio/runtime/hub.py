"""Find a model in the user's folders or the Hugging Face cache, and download it only if absent."""

import fnmatch
import json
import re
from pathlib import Path

from ..errors import ScoreError
from .devices import Runtime
from .download import cache_of, download

REPO_PATTERN = r"\w[\w.-]*/\w[\w.-]*"
_SMALL_FILES = (".json", ".txt", ".model", ".jinja")
_WEIGHT_FORMS = ("model.safetensors", "model-*.safetensors", "pytorch_model.bin")


def find_file(runtime: Runtime, kind: str, repo: str, name: str, device_share: float = 0) -> Path:
    """`device_share` of the file's size must fit on the device for it to be downloaded."""
    folders = runtime.model_folders(kind)
    places = [folder / path for folder in folders for path in (name, Path(name).name)]
    if found := next(filter(Path.is_file, [*places, *(s / name for s in _snapshots(repo))]), None):
        return found
    advice = f"Or get https://huggingface.co/{repo}/resolve/main/{name} and save it as {places[0]}"
    return download(runtime, repo, lambda _: [name], device_share, advice) / name


def find_folder(
    runtime: Runtime,
    kind: str,
    repo: str,
    weights: bool = True,
    tokenizer: bool = True,
    device_share: float = 0,
) -> Path:
    """A folder in transformers' layout, with the parts that are asked for."""
    places = [folder / repo.split("/")[-1] for folder in runtime.model_folders(kind)]
    for folder in [*places, *_snapshots(repo)]:
        if not missing_parts(folder, weights, tokenizer):
            return folder

    def choose(listed: list[str]) -> list[str]:
        names = [name for name in listed if re.fullmatch(r"\w[\w.-]*", name)]
        # Some repos hold their weights in several forms. One is enough.
        forms = filter(None, (fnmatch.filter(names, form) for form in _WEIGHT_FORMS))
        chosen = [name for name in names if name.endswith(_SMALL_FILES)]
        chosen += next(forms, []) if weights else []
        return sorted(chosen, key="config.json".__eq__)  # last, so a folder with it is whole

    parts = "config.json" + (", the tokenizer's files" if tokenizer else "")
    parts += " and the weights (.safetensors, or else .bin)" if weights else ""
    advice = f"Or get {parts} from https://huggingface.co/{repo}/tree/main into {places[0]}"
    folder = download(runtime, repo, choose, device_share, advice)
    if missing := missing_parts(folder, weights, tokenizer):
        raise ScoreError(f"{repo} has no {', '.join(missing)}. Choose another model.")
    return folder


def missing_parts(folder: Path, weights: bool = True, tokenizer: bool = True) -> list[str]:
    choices: list[tuple[str, ...]] = [("config.json",)]
    if tokenizer:
        choices += [("tokenizer.json", "vocab.json"), ("tokenizer.json", "merges.txt")]
    if weights:
        index, whole = (
            folder / "model.safetensors.index.json",
            ("model.safetensors", "pytorch_model.bin"),
        )
        shards = json.loads(index.read_bytes())["weight_map"].values() if index.exists() else []
        choices += [(shard, *whole) for shard in sorted(set(shards))]
        if not shards:
            choices.append(whole)
    missing = (names[0] for names in choices if not any((folder / n).is_file() for n in names))
    return list(dict.fromkeys(missing))


def _snapshots(repo: str) -> list[Path]:
    """Every cached revision, the latest first: a new commit must not hide what is on disk."""
    return sorted(cache_of(repo).glob("snapshots/*"), key=lambda folder: -folder.stat().st_mtime)
