"""Share work among the processes that torchrun or accelerate launch started, or do it alone."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as distributed

from ..errors import ScoreError

Value = TypeVar("Value")


@dataclass(frozen=True)
class Processes:
    rank: int = 0
    count: int = 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    @property
    def device(self) -> str | None:
        """This process's own GPU, where there are several of both."""
        if self.count == 1 or not torch.cuda.is_available():
            return None
        return f"cuda:{int(os.environ.get('LOCAL_RANK', 0)) % torch.cuda.device_count()}"

    def agree(self, decide: Callable[[], Value]) -> Value:
        """Wait for all, then let the leader decide for all. Its refusal is everyone's."""
        if self.count == 1:
            return decide()
        distributed.barrier()
        outcome: list[Any] = [None, None]
        if self.leads:
            try:
                outcome[0] = decide()
            except ScoreError as error:
                outcome[1] = str(error)
        distributed.broadcast_object_list(outcome)
        if outcome[1] is not None:
            raise ScoreError(outcome[1])
        return outcome[0]

    def share(self, pending: Callable[[], list[Value]]) -> list[Value]:
        """This process's part of what is still to do."""
        return self.agree(pending)[self.rank :: self.count]


@contextmanager
def join_processes() -> Iterator[Processes]:
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Processes()
        return
    # Only lists of indices travel, and a slow card may keep the others waiting for days.
    distributed.init_process_group("gloo", timeout=timedelta(days=20))
    try:
        yield Processes(distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
