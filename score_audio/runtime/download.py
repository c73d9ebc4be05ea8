"""Download files of a hub repository into the Hugging Face cache.

Every request goes through the hub's client, with its proxies, certificates and retries. It writes
into a file of ours, because `hf_hub_download` cannot be cancelled, and starts a stopped file anew.
"""

import hashlib
import io
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, wait
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from threading import Event, Thread
from typing import Any, TypeVar

import huggingface_hub
from filelock import FileLock
from huggingface_hub import constants, utils
from huggingface_hub.errors import OfflineModeIsEnabled
from huggingface_hub.file_download import http_get

from ..errors import ScoreError, first_line
from .devices import Runtime
from .files import size_name

Result = TypeVar("Result")
_BLOCK_BYTES = 2**20
_PAUSES = (1, 2, 4)  # seconds before each further try
_BUSY = (408, 429, 500, 502, 503, 504)
_HUBS_BAR = "huggingface_hub.http_get"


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

    def listing() -> tuple[Path, list[_File]]:
        info = huggingface_hub.model_info(repo, timeout=constants.HF_HUB_DOWNLOAD_TIMEOUT)
        if not re.fullmatch(r"\w+", commit := info.sha or ""):
            raise ValueError("the hub named no revision")
        folder = cache_of(repo) / "snapshots" / commit
        names = choose([file.rfilename for file in info.siblings or ()])
        return folder, list(_described(repo, folder, names))

    def fetching(cancelled: Event) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.parents[1] / "download.lock"), _without_the_hubs_bar():
            for file in files:
                _fetch(file, cancelled)

    def attempt(work: Callable[[Event], Result], report: Callable[[], None]) -> Result:
        outcome = _cancellably(work, report)
        if error := outcome.exception():
            raise ScoreError(f"Could not download {repo}{_reason(error, repo)}. {advice}") from None
        return outcome.result()

    looking = partial(runtime.progress, f"Looking up {repo}", 0, 1)
    folder, files = attempt(partial(_retried, listing), looking)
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
        found = huggingface_hub.get_hf_file_metadata(url, timeout=constants.HF_HUB_DOWNLOAD_TIMEOUT)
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
        except Exception as error:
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


def _retried(
    request: Callable[[], Result], cancelled: Event, arrived: Callable[[], int] = lambda: 0
) -> Result:
    """The client repeats no lookup, and its older releases no dropped or refused transfer.

    The tries begin anew whenever more bytes have `arrived`.
    """
    pauses = list(_PAUSES)
    while True:
        before = arrived()
        try:
            return request()
        except Exception as error:  # the hub's HTTP library, and so its errors, vary by version
            if arrived() > before:
                pauses = list(_PAUSES)
            if not _may_pass(error) or not pauses or cancelled.wait(pauses.pop(0)):
                raise


def _status(error: BaseException) -> int:
    return getattr(getattr(error, "response", None), "status_code", 0)


def _may_pass(error: Exception) -> bool:
    if status := _status(error):
        return status in _BUSY
    return not isinstance(error, OfflineModeIsEnabled | ValueError)


@contextmanager
def _without_the_hubs_bar() -> Iterator[None]:
    """The runtime shows one bar for all the files."""
    was_shown = not utils.are_progress_bars_disabled(_HUBS_BAR)
    if was_shown:
        utils.disable_progress_bars(_HUBS_BAR)
    try:
        yield
    finally:
        if was_shown:
            utils.enable_progress_bars(_HUBS_BAR)


class _CancellableFile(io.BufferedWriter):
    def __init__(self, path: Path, cancelled: Event) -> None:
        super().__init__(io.FileIO(path, "a"))
        self._cancelled = cancelled

    def write(self, block: Any) -> int:
        written = super().write(block)
        if self._cancelled.is_set():
            raise CancelledError
        return written


def _fetch(file: _File, cancelled: Event) -> None:
    """Goes on from the bytes that are there. The file gets its name only when it is whole."""
    if file.path.exists() or cancelled.is_set():
        return

    def fetch_the_rest() -> None:
        with _CancellableFile(file.partial, cancelled) as target:
            if (here := target.tell()) < file.size:
                headers = utils.build_hf_headers(headers={"Accept-Encoding": "identity"})
                http_get(
                    file.url, target, resume_size=here, headers=headers, expected_size=file.size
                )

    file.path.parent.mkdir(parents=True, exist_ok=True)
    _retried(fetch_the_rest, cancelled, file.bytes_here)
    is_whole = file.bytes_here() == file.size
    if not is_whole or (len(file.etag) == 64 and _hash(file.partial) != file.etag):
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
    status = _status(error)
    if status in (401, 403):
        return (
            f": it is gated, private or misspelled. Accept its terms at https://huggingface.co/"
            f"{repo}, set HF_TOKEN to a token of that account, and start again"
        )
    if status in _BUSY:
        return (
            f": the hub is busy ({status}). Run again in a few minutes; HF_TOKEN raises its limits"
        )
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return (
            ": its certificate is not trusted, as behind a proxy or an antivirus. Set "
            "SSL_CERT_FILE and REQUESTS_CA_BUNDLE to that program's certificate, and start again"
        )
    return f" ({first_line(error)}). Run again, and it goes on where it stopped"
