"""Share work among the processes that a launcher such as torchrun started, or do it alone.

They meet in torch's key-value store. A process group would need gloo, which hangs under Wine.
"""

import itertools
import json
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as distributed

from ..errors import ScoreError, first_line

Value = TypeVar("Value")

_FAILED = "failed"
_POLL_SECONDS = 0.05
_TIME_TO_JOIN = timedelta(minutes=30)


@dataclass(frozen=True)
class Processes:
    rank: int = 0
    count: int = 1
    store: Any = None
    _meetings: Iterator[int] = field(default_factory=itertools.count)

    @property
    def leads(self) -> bool:
        return self.rank == 0

    @property
    def device(self) -> str | None:
        """This process's own GPU, where there are several of both."""
        if self.count == 1 or not torch.cuda.is_available():
            return None
        return f"cuda:{int(os.environ.get('LOCAL_RANK', self.rank)) % torch.cuda.device_count()}"

    def agree(self, decide: Callable[[], Value]) -> Value:
        """Wait for all, then let the leader decide for all. Its refusal is everyone's.

        The decision travels as JSON, since anyone who reaches the store's port can write to it.
        """
        if self.count == 1:
            return decide()
        meeting = next(self._meetings)
        self._gather(f"{meeting} arrived")
        if self.leads:
            try:
                outcome: tuple[Any, tuple[str, ...] | None] = decide(), None
            except ScoreError as error:
                outcome = None, error.args
            self.store.set(f"{meeting} outcome", json.dumps(outcome))
        self._wait_for([f"{meeting} outcome"])
        value, refusal = json.loads(self.store.get(f"{meeting} outcome"))
        self._gather(f"{meeting} heard")  # the leader may hold the store, so it leaves last
        if refusal:
            raise ScoreError(*refusal)
        return value

    def share(self, pending: Callable[[], list[Value]]) -> list[Value]:
        """This process's part of what is still to do."""
        return self.agree(pending)[self.rank :: self.count]

    def _gather(self, event: str) -> None:
        """Only the leader waits for the others."""
        self.store.set(f"{event} {self.rank}", "")
        if self.leads:
            self._wait_for([f"{event} {rank}" for rank in range(self.count)])

    def _wait_for(self, keys: Sequence[str]) -> None:
        """With no limit, since a slow card may keep the others waiting for days."""
        while True:
            has_failed = self.store.check([_FAILED])
            if self.store.check(keys):
                return
            if has_failed:
                raise ScoreError("Another process has stopped. Start them all again to go on.")
            time.sleep(_POLL_SECONDS)


@contextmanager
def join_processes() -> Iterator[Processes]:
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Processes()
        return
    try:
        shared, rank, size = next(distributed.rendezvous("env://", timeout=_TIME_TO_JOIN))
    except (ValueError, RuntimeError) as error:
        raise ScoreError(f"The processes could not meet ({first_line(error)}).") from None
    attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
    store = distributed.PrefixStore(f"score-audio {attempt}", shared)
    try:
        yield Processes(rank, size, store)
    except BaseException as error:
        with suppress(RuntimeError):  # the leader has gone, and its store with it
            store.set(_FAILED, "")
        if isinstance(error, distributed.DistError):
            raise ScoreError("The first process has stopped. Start them all again.") from None
        raise
