"""Find a model in the user's folders or the Hugging Face cache, and download it only if absent."""

import fnmatch
import io
import json
from collections.abc import Iterator
from concurrent.futures import CancelledError, Future, InvalidStateError, wait
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Thread
from typing import Any

import huggingface_hub
from huggingface_hub import constants
from tqdm.auto import tqdm

from .errors import ScoreError, first_line
from .runtime import Runtime

REPO_PATTERN = r"\w[\w.-]*/\w[\w.-]*"
_SMALL_FILES = ["*.json", "*.txt", "*.model", "*.jinja"]
_WEIGHT_FORMS = ("model.safetensors", "model-*.safetensors", "pytorch_model.bin")


def find_file(runtime: Runtime, kind: str, repo: str, name: str) -> Path:
    folders = runtime.model_folders(kind)
    places = [folder / path for folder in folders for path in (name, Path(name).name)]
    if found := next(filter(Path.is_file, [*places, *(s / name for s in _snapshots(repo))]), None):
        return found
    advice = (
        f"Download https://huggingface.co/{repo}/resolve/main/{name} and save it as {places[0]}"
    )
    with _explaining_failure(repo, advice):
        path = _download(runtime, repo, [name]) / name
        path.stat()  # offline, the hub's client hands back whatever folder it has
        return path


def find_folder(
    runtime: Runtime, kind: str, repo: str, weights: bool = True, tokenizer: bool = True
) -> Path:
    """A folder in transformers' layout, with the parts that are asked for."""
    places = [folder / repo.split("/")[-1] for folder in runtime.model_folders(kind)]
    for folder in [*places, *_snapshots(repo)]:
        if not missing_parts(folder, weights, tokenizer):
            return folder
    parts = "config.json" + (", the tokenizer's files" if tokenizer else "")
    parts += " and the weights (.safetensors, or else .bin)" if weights else ""
    advice = f"Download {parts} from https://huggingface.co/{repo}/tree/main into {places[0]}"
    with _explaining_failure(repo, advice):
        patterns = list(_SMALL_FILES)
        if weights:
            names = huggingface_hub.list_repo_files(repo)
            # Some repos hold their weights in several forms. One is enough.
            forms = (form for form in _WEIGHT_FORMS if fnmatch.filter(names, form))
            patterns.append(next(forms, _WEIGHT_FORMS[0]))
        folder = _download(runtime, repo, patterns)
        if missing := missing_parts(folder, weights, tokenizer):
            raise FileNotFoundError(f"no {', '.join(missing)} came")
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
    cache = Path(constants.HF_HUB_CACHE, f"models--{repo.replace('/', '--')}")
    return sorted(cache.glob("snapshots/*"), key=lambda folder: -folder.stat().st_mtime)


def _download(runtime: Runtime, repo: str, patterns: list[str]) -> Path:
    """On another thread, since the hub's own callbacks swallow the exception that cancels."""
    bars: list[tqdm] = []
    folder: Future[str] = Future()

    class Counter(tqdm):
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            super().__init__(*args, **{**kwargs, "file": io.StringIO()})
            bars.append(self)

        def update(self, n: float | None = 1) -> None:
            if folder.cancelled():
                raise CancelledError
            self.n += n or 0

    def download() -> None:
        with suppress(InvalidStateError):  # cancelled meanwhile
            try:
                options: dict[str, Any] = {"allow_patterns": patterns, "tqdm_class": Counter}
                folder.set_result(huggingface_hub.snapshot_download(repo, **options))
            except Exception as error:
                folder.set_exception(error)

    Thread(target=download, daemon=True).start()
    try:
        while True:
            finished = wait([folder], timeout=0.2).done
            # The hub keeps several bars; the furthest counts bytes, where it counts them at all.
            done, total = max(((bar.n, bar.total or 1) for bar in bars), default=(0, 1))
            runtime.progress(f"Downloading {repo}", int(done), int(max(done, total)))
            if finished:
                return Path(folder.result())
    finally:
        folder.cancel()


@contextmanager
def _explaining_failure(repo: str, advice: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub's HTTP client, and so its errors, vary by version
        raise ScoreError(f"Could not download {repo} ({first_line(error)}). {advice}") from None
