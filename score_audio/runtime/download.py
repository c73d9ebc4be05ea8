"""Download files of a hub repository into the Hugging Face cache.

The hub's own client starts a cancelled file again from its first byte, and before 1.0 it can
neither be stopped nor count bytes. So it only lists the files here.
"""

import hashlib
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass
from pathlib import Path
from threading import Event, Thread
from typing import TypeVar

import huggingface_hub
import requests
from filelock import FileLock
from huggingface_hub import constants
from huggingface_hub.utils import build_hf_headers

from ..errors import ScoreError, first_line
from .devices import Runtime
from .files import size_name

Result = TypeVar("Result")
_BLOCK_BYTES = 2**20


@dataclass(frozen=True)
class _File:
    url: str
    size: int
    etag: str  # the SHA-256 of a large file
    path: Path

    @property
    def partial(self) -> Path:
        return self.path.with_name(f"{self.path.name}.incomplete")

    def bytes_here(self) -> int:
        try:
            return self.size if self.path.exists() else self.partial.stat().st_size
        except FileNotFoundError:
            return 0


def cache_of(repo: str) -> Path:
    return Path(constants.HF_HUB_CACHE, f"models--{repo.replace('/', '--')}")


def download(
    runtime: Runtime,
    repo: str,
    choose: Callable[[list[str]], list[str]],
    device_share: float,
    advice: str,
) -> Path:
    """The folder with the files that `choose` takes from the repository's list.

    `device_share` of their size must fit on the device. `advice` says how to do it by hand.
    """

    def listing(_: Event) -> tuple[Path, list[_File]]:
        info = huggingface_hub.model_info(repo)
        if not re.fullmatch(r"\w+", commit := info.sha or ""):
            raise ValueError("the hub named no revision")
        folder = cache_of(repo) / "snapshots" / commit
        names = choose([file.rfilename for file in info.siblings or ()])
        return folder, list(_described(repo, folder, names))

    def fetching(cancelled: Event) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.parents[1] / "download.lock"):
            for file in files:
                _fetch(file, cancelled)

    def attempt(work: Callable[[Event], Result], report: Callable[[], None]) -> Result:
        outcome = _cancellably(work, report)
        if error := outcome.exception():
            raise ScoreError(f"Could not download {repo}{_reason(error, repo)}. {advice}") from None
        return outcome.result()

    folder, files = attempt(listing, lambda: runtime.progress(f"Looking up {repo}", 0, 1))
    runtime.progress(f"Looking up {repo}", 1, 1)
    total = sum(file.size for file in files)
    runtime.require_room(repo, device_share * total)
    _require_disk(repo, folder, total - sum(file.bytes_here() for file in files))
    stage = f"Downloading {repo} ({size_name(total)})"
    runtime.announce(stage)
    attempt(fetching, lambda: runtime.progress(stage, sum(f.bytes_here() for f in files), total))
    return folder


def _described(repo: str, folder: Path, names: Sequence[str]) -> Iterator[_File]:
    for name in names:
        url = huggingface_hub.hf_hub_url(repo, name, revision=folder.name)
        found = huggingface_hub.get_hf_file_metadata(url)
        if found.size is None:
            raise ValueError(f"the hub gave no size for {name}")
        yield _File(url, found.size, found.etag or "", folder / name)


def _require_disk(repo: str, folder: Path, needed: int) -> None:
    free = shutil.disk_usage(next(filter(Path.exists, folder.absolute().parents))).free
    if needed > free:
        raise ScoreError(
            f"{repo} needs {size_name(needed)} in {constants.HF_HUB_CACHE}, where "
            f"{size_name(free)} is free. Free some space, or set HF_HOME to a larger disk."
        )


def _cancellably(work: Callable[[Event], Result], report: Callable[[], None]) -> Future[Result]:
    """The work runs on another thread, so that `report` can raise even while the hub hangs."""
    outcome: Future[Result] = Future()
    cancelled = Event()

    def run() -> None:
        try:
            outcome.set_result(work(cancelled))
        except Exception as error:  # the hub's HTTP client, and so its errors, vary by version
            outcome.set_exception(error)

    report()
    Thread(target=run, daemon=True).start()
    try:
        while not wait([outcome], timeout=0.2).done:
            report()
        report()
    finally:
        cancelled.set()
    return outcome


def _fetch(file: _File, cancelled: Event) -> None:
    """Goes on from the bytes that are there. The file gets its name only when it is whole."""
    if file.path.exists() or cancelled.is_set():
        return
    file.path.parent.mkdir(parents=True, exist_ok=True)
    with file.partial.open("ab") as partial:
        if partial.tell() < file.size:
            headers = {"Range": f"bytes={partial.tell()}-", "Accept-Encoding": "identity"}
            with requests.get(
                file.url,
                headers=build_hf_headers() | headers,
                stream=True,
                timeout=constants.HF_HUB_DOWNLOAD_TIMEOUT,
            ) as response:
                response.raise_for_status()
                if response.status_code != requests.codes.partial_content:
                    partial.truncate(0)
                for block in response.iter_content(_BLOCK_BYTES):
                    partial.write(block)
                    if cancelled.is_set():
                        return
    if file.bytes_here() < file.size:
        raise ConnectionError(f"{file.path.name} was cut short")
    if file.bytes_here() > file.size or (len(file.etag) == 64 and _hash(file.partial) != file.etag):
        file.partial.unlink()
        raise ValueError(f"{file.path.name} arrived damaged")
    file.partial.replace(file.path)


def _hash(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            digest.update(block)
    return digest.hexdigest()


def _reason(error: BaseException, repo: str) -> str:
    status = getattr(getattr(error, "response", None), "status_code", 0)
    if status in (401, 403):
        return (
            f": it is gated, private or misspelled. Accept its terms at https://huggingface.co/"
            f"{repo}, set HF_TOKEN to a token of that account, and start again"
        )
    if status == 429 or status >= 500:
        return (
            f": the hub is busy ({status}). Run again in a few minutes; HF_TOKEN raises its limits"
        )
    return f" ({first_line(error)}). Run again, and it goes on where it stopped"
