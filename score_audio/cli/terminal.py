"""The Runtime of the commands: progress bars in a terminal, and a line now and then in a log."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from time import monotonic

from rich.console import Console
from rich.progress import Progress, TaskID, TimeElapsedColumn

from ..runtime.devices import Runtime, usable_device
from .output import note

_LOG_SECONDS = 60


class _TerminalRuntime(Runtime):
    def __init__(self, device: str | None, bars: Progress) -> None:
        super().__init__(device)
        self._bars = bars
        self._tasks: dict[str, TaskID] = {}
        self._logged = monotonic()

    def announce(self, text: str) -> None:
        if not self._bars.console.is_terminal:  # where a bar says the same
            note(text)

    def progress(self, stage: str, done: int, total: int) -> None:
        if not gc.isenabled():
            gc.freeze()  # the modules and models that are loaded by now will stay
            gc.enable()
        if stage not in self._tasks:
            self._tasks[stage] = self._bars.add_task(stage)
        self._bars.update(self._tasks[stage], completed=done, total=total)
        if not self._bars.console.is_terminal and monotonic() > self._logged + _LOG_SECONDS:
            self._logged = monotonic()  # a log file gets a line now and then, in place of bars
            unfinished = (task for task in self._bars.tasks if task.completed != task.total)
            if line := "; ".join(
                f"{t.description} {t.completed:.0f}/{t.total}" for t in unfinished
            ):
                note(line)


@contextmanager
def terminal_runtime(device: str | None, quiet: bool = False) -> Iterator[Runtime]:
    device = usable_device(device)
    console = Console(stderr=True)
    columns = *Progress.get_default_columns(), TimeElapsedColumn()
    bars = Progress(*columns, console=console, redirect_stdout=False)
    with bars if console.is_terminal and not quiet else nullcontext():
        yield _TerminalRuntime(device, bars)
