"""The functions of the Python API. docs/python.md describes them."""

import gc
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from .. import mini
from ..audio.clip import Clip
from ..audio.decoder import MAX_CHANNELS
from ..audio.reading import read_audio
from ..errors import ScoreError
from ..export.mastering import measured
from ..export.metadata import record_in
from ..export.record import take_record
from ..export.replay import read_recorded
from ..export.revisions import as_revision
from ..models import named_model
from ..rewards.prompts import remarks_on
from ..runtime.devices import Runtime, usable_device
from ..settings import Edit
from ..takes.imported import skipped_notes
from ..takes.picks import take_name
from .deliveries import Delivered, deliver
from .orders import read_orders
from .request import (
    AnyPath,
    CueOptions,
    DeliveryOptions,
    RankOptions,
    RankRequest,
    SearchOptions,
    SearchRequest,
    as_path,
    delivery_of,
    given,
    listed,
    plain,
)
from .results import LOG, Take, Takes
from .studio import Editing, Studio

if TYPE_CHECKING:
    from typing_extensions import Unpack

_DELIVERING = DeliveryOptions.__annotations__
_LOUDEST = 100  # float audio may pass full scale, but not by 40 dB


class _LoggingRuntime(Runtime):
    def announce(self, text: str) -> None:
        LOG.warning(text)


@lru_cache(maxsize=1)
def _studio(device: str | None) -> Studio:
    return Studio(_LoggingRuntime(usable_device(device)))


def generate(
    prompt: str,
    *,
    device: str | None = None,
    on_takes: Callable[[Takes], None] | None = None,
    **options: "Unpack[SearchOptions]",
) -> Takes:
    """Search for the best takes of a prompt. The options are the flags of `score-audio generate`.

    `on_takes` is given all the takes so far, each time more are judged.
    """
    return _search(prompt, options, None, device, on_takes)


def edit(
    source: "AnyPath | Take | tuple[ArrayLike, int]",
    prompt: str | None,
    change: Edit,
    *,
    device: str | None = None,
    on_takes: Callable[[Takes], None] | None = None,
    **options: "Unpack[SearchOptions]",
) -> Takes:
    """Search for the best Replace, Extend, Vary or Loop of a file, a take or (samples, rate).

    A take or a file of ours has its own prompt and model, unless others are given.
    """
    if not isinstance(change, Edit):
        raise TypeError("The change must be a Replace, Extend, Vary or Loop, such as Vary(0.3).")
    change = type(change)(**{name: plain(value) for name, value in vars(change).items()})
    if isinstance(source, Take):
        ranking, scored = source._ranking, source._scored
        editing = Editing(ranking.audio(scored), change, take_name(ranking, scored))
    elif isinstance(source, tuple):
        editing = Editing(_clip_of(*source), change)
    elif isinstance(source, str | PathLike):
        editing = Editing(read_audio(as_path(source)), change)
    else:
        raise TypeError("The source must be a path, one take such as takes.best, or (array, rate).")
    record = take_record(ranking, scored) if isinstance(source, Take) else None
    asked = {"prompt": prompt} | given(options, SearchOptions)
    revision = as_revision(record or record_in(editing.recording.origin), asked)
    return _search(revision.pop("prompt", ""), revision, editing, device, on_takes)


def cues(
    sheet: AnyPath, out: AnyPath, *, device: str | None = None, **options: "Unpack[CueOptions]"
) -> Delivered:
    """Make a cue sheet's files in `out`, with a report. Cues that are there already are left."""
    searching = {k: v for k, v in given(options, CueOptions).items() if k not in _DELIVERING}
    delivery = delivery_of({k: v for k, v in options.items() if k in _DELIVERING})
    orders = read_orders(as_path(sheet), searching, delivery)
    _warn(orders.remarks)
    delivered = deliver(orders, as_path(out), _studio(device))
    _warn([*delivered.notes, *(f"{name}: {why}" for name, why in delivered.failed.items())])
    return delivered


def levels(file: AnyPath) -> dict[str, float]:
    """An audio file's `lufs`, its highest `momentary` LUFS, and its true `peak` in dBTP."""
    return measured(read_audio(as_path(file)))


def rank(
    paths: AnyPath | Iterable[AnyPath],
    prompt: str | None = None,
    *,
    device: str | None = None,
    **options: "Unpack[RankOptions]",
) -> Takes:
    """Rank audio files, and the audio in folders, by a prompt or references. None is changed."""
    request = RankRequest.of(prompt, given(options, RankOptions))
    files = listed(paths)
    if not all(isinstance(path, str | PathLike) for path in files):
        raise TypeError("rank takes paths. To rank takes at another α, use takes.at(alpha).")
    if not files:
        raise ScoreError("There is nothing to rank. Give at least one file or folder.")
    skipped: list[str] = []
    ranking = _studio(device).rank(list(map(as_path, files)), request, skipped.append)
    notes = [*remarks_on(request.prompt, request.avoid), *skipped_notes(skipped)]
    takes = Takes(ranking.noting(*notes), thumbs=request.thumbs)
    _warn(takes.remarks)
    return takes


def replay(
    file: AnyPath,
    out: AnyPath | None = None,
    *,
    model: AnyPath | None = None,
    source: AnyPath | None = None,
    guide: AnyPath | None = None,
    device: str | None = None,
) -> Path:
    """Write an exported take again from the record inside it, into `out` or beside it."""
    recorded = read_recorded(as_path(file))
    folder, *audio = (None if path is None else as_path(path) for path in (out, source, guide))
    written = _studio(device).replay(recorded, folder, fspath(model) if model else None, *audio)
    _warn(recorded.remarks)
    return written


def unload() -> None:
    """Free the models' memory. Takes that were returned stay usable."""
    _studio.cache_clear()
    gc.collect()
    torch.cuda.empty_cache()


def _search(
    prompt: str,
    options: Mapping[str, Any],
    editing: Editing | None,
    device: str | None,
    on_takes: Callable[[Takes], None] | None,
) -> Takes:
    request = SearchRequest.of(prompt, given(options, SearchOptions))
    _warn(request.remarks)  # now, so that there is time to cancel
    listener = (lambda ranking: on_takes(Takes(ranking))) if on_takes else None
    ranking = _studio(device).search(request, editing, listener)
    _warn(ranking.remarks)
    toy = mini.NOTICE if named_model(request.model).is_mini else None
    return Takes(ranking.noting(*request.remarks, toy), request.variations, request.judging.thumbs)


def _warn(remarks: Iterable[str]) -> None:
    for remark in remarks:
        LOG.warning(remark)


def _clip_of(samples: ArrayLike, rate: int) -> Clip:
    array = np.atleast_2d(np.asarray(samples))
    if array.ndim > 2 or len(array) > MAX_CHANNELS or array.dtype.kind != "f":
        raise ScoreError(
            f"Samples must be floats from -1 to 1, as (channels, frames); these are {array.dtype} "
            f"in {array.shape}. Transpose an array of (frames, channels)."
        )
    if array.size and np.abs(array).max() > _LOUDEST:
        raise ScoreError("These samples are far past 1. Divide 16-bit values by 32768.")
    return Clip(torch.from_numpy(array.astype(np.float32, order="C")), int(rate))
